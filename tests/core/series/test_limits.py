import io
import zipfile

import openpyxl
import pytest

from sre_core import InputError, Study, limits


def far_apart():
    book = openpyxl.Workbook()
    book.active["A1"], book.active["XFD1048576"] = "x", 1
    book.save(buffer := io.BytesIO())
    return buffer.getvalue()


def inflating():
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("content.xml", bytes(11 * limits.OBSERVED_BYTES))
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (lambda: "1," * 1_000_000, "limit of 1,000,000 characters"),
        (lambda: "t,x\n" + "\n" * 2_000_001, "limit of 2,000,000 lines"),
        (lambda: "1," * 30_000, "limit of 20,000"),
        (lambda: "t" + ",x" * 10_000 + "\n" + "1,2\n" * 2000, "limit of 10,485,760 cells"),
        (lambda: "t,x\n" + "".join(f"{t},1\n" for t in range(10_001)), "5,000 time points"),
        (lambda: "t," + "x" * 100_000 + "\n0,1\n1," + "1x" * 50_000, "is not a number"),
        (far_apart, "limit"),
        (inflating, "limit of 200 MB"),
    ],
)
def test_a_table_past_a_limit_gets_a_short_message(read, content, message):
    with pytest.raises(InputError, match=message) as error:
        read(content())
    assert len(str(error.value)) < 500


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (lambda: "a = " + "[" * 5000 + "]" * 5000, "limit of 20 levels"),
        (lambda: "a = " + "{b = " * 30 + "1" + "}" * 30, "limit of 20 levels"),
        (lambda: "a." * 100_000 + "a = 1", "limit of 20 levels"),
        (lambda: "k" * 2**20 + " = 1", "limit of 1 MB"),
        (lambda: "[prior]\n" + "k" * 100_000 + " = 1", "limit of 500 characters"),
        (lambda: f'[observed]\nfile = "{"k" * 100_000}"', "observed.file is longer than the limit of 5,000"),
        (lambda: f"[{'k' * 100_000}]\n" * 2, "not valid TOML.*line 2"),
        (lambda: "a = " + "9" * 5000, "not valid TOML"),
    ],
)
def test_a_study_file_past_a_limit_gets_a_short_message(tmp_path, content, message):
    (path := tmp_path / "study.toml").write_text(content())
    with pytest.raises(InputError, match=message) as error:
        Study.load(path)
    assert len(str(error.value)) < 500
