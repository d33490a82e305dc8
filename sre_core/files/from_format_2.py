"""From format 2 to 3. A file of runs needs no step: its new column, `time_labels`, is only there where it is used."""

from typing import Any

from sre_core.files import estimator_2


def _manifest(stored: dict[str, Any]) -> dict[str, Any]:
    """Which runs came after an accepted change, and which gave dates, takes the rest of the folder to tell."""
    unknown = {"comparable_from": None, "undated": "unknown"}
    return {**stored, **unknown, "reads": {}, "reproducible": True, "differs": False, "overrides": {}, "rivals": []}


def _plan(stored: dict[str, Any]) -> dict[str, Any]:
    return {**stored, "shift": 0}


STEP = {"estimator": estimator_2.upgraded, "manifest": _manifest, "plan": _plan}
