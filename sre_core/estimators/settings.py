"""The keys of [inference]."""

from typing import Literal

from pydantic import Field

from sre_core import limits
from sre_core.files.section import Reference, Section

MethodName = Literal["signature", "signature-paper", "k2", "gru-resnet", "bespoke-resnet"]
ModelError = Literal["auto", "none", "always"]


class InferenceSection(Section):
    budget: int = Field(default=500, ge=1, le=limits.BUDGET)
    precision: float | None = Field(default=None, gt=0)
    rounds: int | None = Field(default=None, ge=1, le=100)
    seed: int = Field(default=0, ge=0, lt=2**63)
    method: MethodName = "signature"
    model_error: ModelError = "auto"
    ended_early: Literal["hold", "zero", "fail"] | None = None
    predictive: int = Field(default=0, ge=0, le=limits.BUDGET)
    negatives: int = Field(default=1, ge=1, le=100)
    summary: Reference | None = None
    backend: Literal["numba", "sigkernel", "cuda"] = "numba"
