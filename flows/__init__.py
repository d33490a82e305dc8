"""The Prefect flows, and the `sre` command."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

import sre_tasks  # noqa: F401  Switches telemetry off before anything imports Prefect.

if TYPE_CHECKING:
    from sre_flows.calibration import calibrate, monitor
    from sre_flows.comparison import benchmark
    from sre_flows.evidence import compare

__all__ = ["benchmark", "calibrate", "compare", "monitor"]

_HOMES = {"benchmark": "comparison", "calibrate": "calibration", "compare": "evidence", "monitor": "calibration"}


def __getattr__(name: str) -> Any:
    # Imported on first use, so that commands that run no flow never load Prefect.
    if name in _HOMES:
        return getattr(import_module(f"sre_flows.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'sre_flows' has no attribute {name!r}")
