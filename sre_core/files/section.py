"""What every section of a study file has in common. Each layer defines the section that it reads."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

Reference = Annotated[str, Field(pattern=r"^.+:[\w.]+$")]
"""Code by name, as "model.py:simulate" or "package.module:simulate"."""


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, allow_inf_nan=False)
