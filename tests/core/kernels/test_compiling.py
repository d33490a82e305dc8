import importlib.util
import re
import resource
import sys

import numba
import pytest

from support import ROOT

SOURCE = """
from sre_core.kernels.compiling import compiled

@compiled(nogil=True)
def double(x):
    return 2 * x
"""


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Imports a compiled function afresh, as a new process would, for a user whose home is a file."""
    (tmp_path / "doubling.py").write_text(SOURCE)
    monkeypatch.setenv("HOME", str(tmp_path / "doubling.py"))
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")

    def load():
        spec = importlib.util.spec_from_file_location("doubling", tmp_path / "doubling.py")
        module = importlib.util.module_from_spec(spec)
        monkeypatch.setitem(sys.modules, "doubling", module)
        spec.loader.exec_module(module)
        return module.double

    return load


def test_a_function_is_compiled_once_where_it_can_be_cached(load):
    assert load()(2) == 4
    again = load()
    assert again(3) == 6
    assert (len(again.stats.cache_hits), len(again.stats.cache_misses)) == (1, 0)


def test_it_runs_with_nowhere_to_write(load, tmp_path):
    (tmp_path / "__pycache__").touch()
    assert (double := load())(2) == 4
    assert double.stats.cache_path is None


def test_it_runs_on_a_full_disk(load, tmp_path):
    double, limits = load(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, limits[1]))  # As with a quota, files can be made but not filled.
    try:
        found = double(2)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert found == 4
    assert not list(tmp_path.rglob("*.nb?"))


def test_it_runs_beside_a_cache_that_cannot_be_read(load, tmp_path):
    load()(2)
    (index,) = tmp_path.rglob("*.nbi")
    index.unlink()
    index.mkdir()
    assert load()(2) == 4


def test_no_function_uses_numbas_own_cache():
    assert not [path for path in ROOT.glob("sre_core/**/*.py") if re.search(r"@.*cache=True", path.read_text())]
