"""The user's own Python modules, as opposed to installed libraries: where they are, and what they import."""

import ast
import hashlib
import sys
import sysconfig
from importlib import metadata
from importlib.machinery import PathFinder
from pathlib import Path

_PACKAGE = Path(__file__).parents[1]
_INSTALLED = ("/site-packages/", "/dist-packages/", f"{sysconfig.get_path('stdlib')}/", f"{_PACKAGE}/")


def is_installed(path: str) -> bool:
    """Whether a file or folder belongs to Python, to an installed library, or to this package."""
    return any(part in f"{path}/" for part in _INSTALLED)


def own_root(module: str) -> Path | None:
    """The folder from which a new process could import one of the user's own modules; None for any other module."""
    top = module.partition(".")[0]
    spec = next(filter(None, (finder.find_spec(top, None) for finder in sys.meta_path)), None)
    if spec is None:
        return None
    places = spec.submodule_search_locations or ([spec.origin] if spec.has_location and spec.origin else [])
    roots = (Path(place).absolute().parent for place in places if not is_installed(place))
    return next((root for root in roots if module_files(root, module)), None)


def installed_version(top: str) -> str | None:
    """Of a library, by the name that it is imported under; None for Python's own modules, and the user's."""
    if top in sys.stdlib_module_names or top == _PACKAGE.name or not (spec := PathFinder.find_spec(top)):
        return None
    if not spec.origin or not is_installed(spec.origin):
        return None
    try:
        return metadata.version(top)
    except metadata.PackageNotFoundError:  # It is installed under another name, which only a slow search would find.
        return hashlib.sha256(Path(spec.origin).read_bytes()).hexdigest()[:16]


def module_files(root: Path, dotted: str) -> list[Path]:
    """The files under `root` that importing a module would run."""
    parts = [part for part in dotted.split(".") if part]
    stems = [root.joinpath(*parts[: i + 1]) for i in range(len(parts))]
    return [
        path for stem in stems for path in (stem / "__init__.py", stem.with_name(stem.name + ".py")) if path.is_file()
    ]


def imported(start: Path, roots: list[Path]) -> set[Path]:
    """The Python files under `roots` that `start` imports, directly or not."""
    found: set[Path] = set()
    waiting = [start] if start.suffix == ".py" else []
    while waiting:
        path = waiting.pop()
        found.add(path)
        try:
            nodes = list(ast.walk(ast.parse(path.read_bytes())))
        except (SyntaxError, ValueError, OSError):
            continue  # Loading the simulator reports this, with the line.
        wanted = [(roots, alias.name) for node in nodes if isinstance(node, ast.Import) for alias in node.names]
        for node in nodes:
            if isinstance(node, ast.ImportFrom):
                bases = list(path.parents)[node.level - 1 : node.level] if node.level else roots
                wanted += [(bases, f"{node.module or ''}.{alias.name}") for alias in node.names]
        files = {file for bases, name in wanted for base in bases for file in module_files(base, name)}
        # This package may lie in the user's folder, as in a checkout, but is no part of their simulator.
        waiting += [new for new in files - found if new.is_relative_to(roots[-1]) and not new.is_relative_to(_PACKAGE)]
    return found
