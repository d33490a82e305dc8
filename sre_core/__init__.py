"""Bayesian calibration of expensive time-series simulators: everything that needs no cluster."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sre_core import models
    from sre_core.errors import InputError
    from sre_core.estimators.estimator import Estimator
    from sre_core.estimators.fitting import fit
    from sre_core.kernels.signature import signature_gram
    from sre_core.predictions.evidence.comparison import Comparison
    from sre_core.priors.prior import Prior
    from sre_core.run.local import run_study
    from sre_core.run.result import Result
    from sre_core.run.reusing.comparing import compare
    from sre_core.sampling.posterior import Posterior
    from sre_core.simulators.inline import simulate
    from sre_core.study.study import Study

# Arrow's own allocator reserves a gigabyte of addresses, which counts against `ulimit -v`.
os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")

__all__ = [
    "Comparison",
    "Estimator",
    "InputError",
    "Posterior",
    "Prior",
    "Result",
    "Study",
    "compare",
    "fit",
    "models",
    "run_study",
    "signature_gram",
    "simulate",
]

_HOMES = {
    "Comparison": "predictions.evidence.comparison",
    "Estimator": "estimators.estimator",
    "InputError": "errors",
    "Posterior": "sampling.posterior",
    "Prior": "priors.prior",
    "Result": "run.result",
    "Study": "study.study",
    "compare": "run.reusing.comparing",
    "fit": "estimators.fitting",
    "run_study": "run.local",
    "signature_gram": "kernels.signature",
    "simulate": "simulators.inline",
}


def __getattr__(name: str) -> Any:
    # Imported on first use: simulator processes and `sre --help` must not wait for scipy and numba.
    if name == "models":
        return import_module("sre_core.models")
    if name in _HOMES:
        return getattr(import_module(f"sre_core.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'sre_core' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
