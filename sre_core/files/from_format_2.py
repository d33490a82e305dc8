"""From format 2 to 3. A file of runs needs no step: its new column, `time_labels`, is only there where it is used."""

from pathlib import Path
from typing import Any

from sre_core.files import estimator_2


def _manifest(stored: dict[str, Any]) -> dict[str, Any]:
    """Which runs came after an accepted change, and which gave dates, takes the rest of the folder to tell."""
    unknown = {"comparable_from": None, "undated": "unknown"}
    return {**stored, **unknown, "reads": {}, "reproducible": True, "differs": False, "overrides": {}, "rivals": []}


def _plan(stored: dict[str, Any]) -> dict[str, Any]:
    return {"changes": None, **stored, "shift": 0}


def _summary(stored: dict[str, Any]) -> dict[str, Any]:
    """A comparison kept only the folders' names, as they were typed. Each may also lie beside this one."""
    if not (comparison := stored.get("comparison")):
        return stored
    names = [name for row in comparison["table"] for name in (row["study"], f"../{Path(row['study']).name}")]
    return {**stored, "comparison": {**comparison, "rivals": dict.fromkeys(names)}}


STEP = {"estimator": estimator_2.upgraded, "manifest": _manifest, "plan": _plan, "summary": _summary}
