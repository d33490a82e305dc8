"""From format 2 to 3. A file of runs needs no step: its new column, `time_labels`, is only there where it is used."""

import re
from copy import deepcopy
from pathlib import Path
from typing import Any

from sre_core.files import estimator_2


def _manifest(stored: dict[str, Any]) -> dict[str, Any]:
    """Which runs came after an accepted change, and which gave dates, takes the rest of the folder to tell."""
    stored = _with_doubled_braces(stored)
    unknown = {"comparable_from": None, "undated": "unknown"}
    return {**stored, **unknown, "reads": {}, "reproducible": True, "differs": False, "overrides": {}, "rivals": []}


def _with_doubled_braces(stored: dict[str, Any]) -> dict[str, Any]:
    """A command could leave a script's own braces single. With them doubled, it is still the same simulator."""
    stored, fixed = deepcopy(stored), stored["identity"].get("fixed", ())
    known = {f"{{{name}}}" for name in (*stored["parameters"], *fixed, "seed", "output")}

    def doubled(match: re.Match[str]) -> str:
        return match[0] if match[0] in {"{{", "}}", *known} else match[0].replace("{", "{{").replace("}", "}}")

    for holder, key in ((stored["identity"], "call"), (stored["study"]["settings"], "command")):
        if isinstance(command := (holder.get("simulator") or {}).get(key), list):
            holder["simulator"][key] = [re.sub(r"\{\{|\}\}|\{[^{}]+\}|[{}]", doubled, word) for word in command]
    return stored


def _plan(stored: dict[str, Any]) -> dict[str, Any]:
    return {"changes": None, **stored, "shift": 0}


def _summary(stored: dict[str, Any]) -> dict[str, Any]:
    """A comparison kept only the folders' names, as they were typed. Each may also lie beside this one."""
    if not (comparison := stored.get("comparison")):
        return stored
    names = [name for row in comparison["table"] for name in (row["study"], f"../{Path(row['study']).name}")]
    return {**stored, "comparison": {**comparison, "rivals": dict.fromkeys(names)}}


STEP = {"estimator": estimator_2.upgraded, "manifest": _manifest, "plan": _plan, "summary": _summary}
