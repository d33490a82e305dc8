"""What a folder's runs were made with: the simulator and its fixed values, the prior and the seed."""

import ast
import hashlib
from collections.abc import Collection, Mapping
from typing import Any

from sre_core.priors.prior import changed_parameters
from sre_core.study.study import Study

REMEDY = (
    "Undo that, choose a new --out folder, or pass --accept-changes (in Python, accept_changes=True) "
    "if the stored runs are still valid."
)


def of(study: Study) -> dict[str, Any]:
    """Parts that a study does not have are left out, so that adding a kind of part changes no stored identity."""
    program, prior = study.program, study.simulated
    simulator = None
    if program:
        simulator = {"call": program.python or list(program.command or ()), "files": program.digests()}
        simulator |= {"captured": dict(program.captured)} if program.captured else {}
        simulator |= {"templates": list(program.templates)} if program.templates else {}
    identity = {"simulator": simulator, "prior": prior.quantiles(), "seed": study.inference.seed}
    given = study.inputs and {group: one.digests() for group, one in study.inputs.groups.items()}
    others = {"fixed": prior.fixed, "choices": dict(prior.choices), "inputs": given}
    return identity | {key: part for key, part in others.items() if part}


def for_folder(study: Study) -> dict[str, Any]:
    """With what it takes to tell one kind of change from another. A benchmark's folder hashes `of` alone."""
    return of(study) | _code(study)


def _code(study: Study) -> dict[str, Any]:
    """Digests of the simulator's Python files as code: whole, and without the prior, measurement and quantities.

    So adding or editing one of those is no change of simulator, provided that no other code mentions it. The same goes
    for the imports, helpers and constants that only they use.
    """
    files = study.program.files if study.program else {}
    try:
        trees = {file: ast.parse(data) for file, data in files.items() if file.endswith(".py")}
    except (SyntaxError, ValueError):
        return {}
    whole, spec, apart = {file: _digest(tree) for file, tree in trees.items()}, study.spec, dict[str, list[ast.stmt]]()
    for reference in (spec.prior.get("python"), *(one and one.python for one in (spec.measurement, spec.quantities))):
        target, _, name = reference.rpartition(":") if isinstance(reference, str) else ("", "", "")
        if (file := target if target.endswith(".py") else target.replace(".", "/") + ".py") in trees:
            rest = ast.Module([node for node in trees[file].body if not _defines(node, name)], [])
            if not any(_mentions(tree, name) or _looks_names_up(tree) for tree in (trees | {file: rest}).values()):
                apart[file] = apart.get(file, []) + [node for node in trees[file].body if _defines(node, name)]
                trees[file] = rest
    entry = ast.Name(study.program.python.rpartition(":")[2] if study.program and study.program.python else "")
    digests = {
        file: [_digest(trees[file]), _digest(_without_helpers(file, trees, gone, entry))]
        for file, gone in apart.items()
    }
    return {"code": whole} | ({"apart": digests} if apart else {})


def _without_helpers(file: str, trees: Mapping[str, ast.Module], gone: list[ast.stmt], entry: ast.AST) -> ast.Module:
    """Without the statements that only those that are `gone` need, and that do nothing but bind a name."""
    body, others = trees[file].body, [entry, *(tree for name, tree in trees.items() if name != file)]
    for node in body:
        rest, names = ast.Module([other for other in body if other is not node], []), _bound(node)
        needed = any(_mentions(tree, name) for tree in (rest, *others) for name in names)
        if not needed and any(_mentions(user, name) for user in gone for name in names):
            return _without_helpers(file, {**trees, file: rest}, [*gone, node], entry)
    return trees[file]


def _bound(node: ast.stmt) -> list[str]:
    match node:
        case ast.Import(names) | ast.ImportFrom(names=names):
            return [alias.asname or alias.name.partition(".")[0] for alias in names]
        case ast.FunctionDef(name=name, decorator_list=[]) | ast.Assign([ast.Name(name)], ast.Constant()):
            return [name]
    return []


def _digest(tree: ast.AST) -> str:
    return hashlib.sha256(ast.unparse(tree).encode()).hexdigest()


def _mentions(tree: ast.AST, name: str) -> bool:
    return any(name in (getattr(node, key, None) for key in ("id", "attr", "name")) for node in ast.walk(tree))


def _looks_names_up(tree: ast.AST) -> bool:
    """Whether it may reach a function that it does not mention."""
    ways = ("globals", "vars", "locals", "eval", "exec", "__globals__", "modules", "import_module", "__import__")
    imports = (node for node in ast.walk(tree) if isinstance(node, ast.Import | ast.ImportFrom))
    modules = {name for node in imports for name in _bound(node)}
    for node in ast.walk(tree):
        match node:
            case ast.Call(ast.Name("getattr"), [ast.Name(name), *_]) | ast.Attribute(ast.Name(name), "__dict__"):
                if name in modules:
                    return True
    return any(_mentions(tree, way) for way in ways)


def _defines(node: ast.stmt, name: str) -> bool:
    targets = node.targets if isinstance(node, ast.Assign) else [getattr(node, "target", node)]
    return all(name in (getattr(target, "id", None), getattr(target, "name", None)) for target in targets)


def conflicts(old: Mapping[str, Any], new: Mapping[str, Any], groups: Collection[str]) -> list[str]:
    """The changes that may make stored runs for these groups wrong. In words, each continuing "runs made before …"."""
    found = []
    if old["simulator"] and new["simulator"]:
        was, now = old["simulator"], new["simulator"]
        if was["call"] != now["call"]:
            found.append(f"the simulator changed from {was['call']} to {now['call']}")
        same = _same_simulator(old, new)
        if names := [name for name in _differing(was["files"], now["files"]) if name not in same]:
            found.append(f"the simulator's files changed ({_some(names)})")
        if was.get("templates") != now.get("templates"):
            found.append("the simulator's `templates` changed")
        if names := _differing(was.get("captured", {}), now.get("captured", {})):
            found.append(f"the simulator's code or the values that it uses changed ({_some(names)})")
    before, after = ({name: repr(value) for name, value in one.get("fixed", {}).items()} for one in (old, new))
    found += [
        f"the simulator's fixed value {name} changed from {before.get(name, 'none')} to {after.get(name, 'none')}"
        for name in _differing(before, after)
    ]
    found += _about_inputs(old.get("inputs", {}), new.get("inputs", {}), groups)
    for name, values in old.get("choices", {}).items():  # A run stores its value's place.
        if (now := new.get("choices", {}).get(name, []))[: len(values)] != values[: len(now) or None]:
            found.append(f"the values of {name} changed from {values} to {now or 'none'}, other than at their end")
    if added := [
        name for name in new.get("choices", {}) if name in old["prior"] and name not in old.get("choices", {})
    ]:
        found.append(f"{added[0]} became a choice")
    if list(old["prior"]) != list(new["prior"]):
        found.append("the prior's parameters changed")
    if old["seed"] != new["seed"]:
        found.append(f"the seed changed from {old['seed']} to {new['seed']}")
    return found


def _about_inputs(old: Mapping[str, Any], new: Mapping[str, Any], groups: Collection[str]) -> list[str]:
    """A group that is new, or gone, changes no other's runs."""
    for group in sorted(groups):
        is_gone = group and new and "" not in new and group not in new
        if not is_gone and (names := _differing(old.get(group, {}), new.get(group, next(iter(new.values()), {})))):
            return [f"the simulator's inputs changed ({_some(names)}{f', of the group {group!r}' * bool(group)})"]
    return []


def _same_simulator(old: Mapping[str, Any], new: Mapping[str, Any]) -> set[str]:
    """The files that differ at most in a prior, a measurement or quantities."""

    def forms(one: Mapping[str, Any], file: str) -> set[str]:
        return {one.get("code", {}).get(file), *one.get("apart", {}).get(file, ())} - {None}

    return {file for file in old.get("apart", {}) | new.get("apart", {}) if forms(old, file) & forms(new, file)}


def prior_changes(old: Mapping[str, Any], new: Mapping[str, Any]) -> list[str]:
    """A run says what the simulator does at its θ, whatever prior that was drawn from. So these cost no run."""
    names = list(old["prior"]) == list(new["prior"]) and changed_parameters(old["prior"], new["prior"])
    return [f"the prior of {', '.join(names)} changed"] if names else []


def _differing(old: Mapping[str, str], new: Mapping[str, str]) -> list[str]:
    return [name for name in sorted({*old, *new}) if old.get(name) != new.get(name)]


def _some(names: list[str]) -> str:
    return ", ".join(names[:8]) + ", …" * (len(names) > 8)
