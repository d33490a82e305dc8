"""A Python object that Arrow's threads release while Python exits aborts the process."""

import re
import sys

import pandas as pd

from sre_core.files import parquet
from support import ROOT


def test_arrow_holds_no_python_object():
    data = pd.DataFrame({"x": [1, 2]}).to_parquet()
    before = sys.getrefcount(data)
    file = parquet.opened(data)
    assert sys.getrefcount(data) == before
    assert file.read().to_pydict() == {"x": [1, 2]}


def test_nothing_reads_parquet_another_way():
    readers = re.compile(r"read_parquet\(|ParquetFile\(|ParquetDataset\(|pq\.read_")
    files = (path for name in ("sre_core", "flows", "tasks") for path in (ROOT / name).rglob("*.py"))
    assert [path.name for path in files if readers.search(path.read_text())] == ["parquet.py"]
