"""What a folder's runs were made with: the simulator and its fixed values, the prior and the seed."""

import ast
import hashlib
from collections.abc import Mapping
from typing import Any

from sre_core.priors.prior import changed_parameters
from sre_core.study.study import Study


def of(study: Study) -> dict[str, Any]:
    """Parts that a study does not have are left out, so that adding a kind of part changes no stored identity."""
    program, prior = study.program, study.simulated
    simulator = None
    if program:
        simulator = {"call": program.python or list(program.command or ()), "files": program.digests()}
        simulator |= {"captured": dict(program.captured)} if program.captured else {}
    identity = {"simulator": simulator, "prior": prior.quantiles(), "seed": study.inference.seed}
    return identity | ({"fixed": prior.fixed} if prior.fixed else {})


def for_folder(study: Study) -> dict[str, Any]:
    """With what it takes to tell one kind of change from another. A benchmark's folder hashes `of` alone."""
    return of(study) | _apart_from_prior(study)


def _apart_from_prior(study: Study) -> dict[str, Any]:
    """If one of the simulator's files also defines the prior: its digest without that definition.

    So editing the prior there is no change of simulator, provided that no other code mentions it.
    """
    reference, files = study.spec.prior.get("python"), study.program.files if study.program else {}
    target, _, name = reference.rpartition(":") if isinstance(reference, str) else ("", "", "")
    file = target if target.endswith(".py") else target.replace(".", "/") + ".py"
    if file not in files:
        return {}
    try:
        trees = {other: ast.parse(data) for other, data in files.items() if other.endswith(".py")}
    except (SyntaxError, ValueError):
        return {}
    trees[file].body = [node for node in trees[file].body if not _defines(node, name)]
    if any(
        name in (getattr(node, key, None) for key in ("id", "attr", "name"))
        for tree in trees.values()
        for node in ast.walk(tree)
    ):
        return {}
    return {"apart_from_prior": {file: hashlib.sha256(ast.unparse(trees[file]).encode()).hexdigest()}}


def _defines(node: ast.stmt, name: str) -> bool:
    targets = node.targets if isinstance(node, ast.Assign) else [getattr(node, "target", node)]
    return all(name in (getattr(target, "id", None), getattr(target, "name", None)) for target in targets)


def conflicts(old: Mapping[str, Any], new: Mapping[str, Any]) -> list[str]:
    """The changes that may make stored runs wrong. In words, each continuing "runs made before …"."""
    found = []
    if old["simulator"] and new["simulator"]:
        was, now = old["simulator"], new["simulator"]
        if was["call"] != now["call"]:
            found.append(f"the simulator changed from {was['call']} to {now['call']}")
        same = dict(old.get("apart_from_prior", {}).items() & new.get("apart_from_prior", {}).items())
        if names := [name for name in _differing(was["files"], now["files"]) if name not in same]:
            found.append(f"the simulator's files changed ({_some(names)})")
        if names := _differing(was.get("captured", {}), now.get("captured", {})):
            found.append(f"the simulator's code or the values that it uses changed ({_some(names)})")
    before, after = ({name: repr(value) for name, value in one.get("fixed", {}).items()} for one in (old, new))
    found += [
        f"the simulator's fixed value {name} changed from {before.get(name, 'none')} to {after.get(name, 'none')}"
        for name in _differing(before, after)
    ]
    if list(old["prior"]) != list(new["prior"]):
        found.append("the prior's parameters changed")
    if old["seed"] != new["seed"]:
        found.append(f"the seed changed from {old['seed']} to {new['seed']}")
    return found


def prior_changes(old: Mapping[str, Any], new: Mapping[str, Any]) -> list[str]:
    """A run says what the simulator does at its θ, whatever prior that was drawn from. So these cost no run."""
    names = list(old["prior"]) == list(new["prior"]) and changed_parameters(old["prior"], new["prior"])
    return [f"the prior of {', '.join(names)} changed"] if names else []


def _differing(old: Mapping[str, str], new: Mapping[str, str]) -> list[str]:
    return [name for name in sorted({*old, *new}) if old.get(name) != new.get(name)]


def _some(names: list[str]) -> str:
    return ", ".join(names[:8]) + ", …" * (len(names) > 8)
