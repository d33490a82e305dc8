"""Tables as files, in which a user's text stays text."""

import csv
import io
import re
from collections.abc import Sequence

import pandas as pd
from pandas.api.types import is_numeric_dtype

from sre_core.errors import InputError
from sre_core.files import atomic, s3
from sre_core.files.places import Place

_LABELS = ("scenario", "group", "channel", "date")


def write_table(path: Place, table: pd.DataFrame) -> None:
    """Parquet or CSV, by suffix. In CSV, text that a spreadsheet would run as a formula gets an apostrophe."""
    if path.suffix == ".parquet":
        atomic.write_bytes(path, table.to_parquet(index=False))
        return
    texts = {name: column.astype(object).map(_inert) for name, column in table.items() if not is_numeric_dtype(column)}
    safe = pd.DataFrame({**dict(table.items()), **texts}).rename(columns=_inert)
    text = safe.to_csv(index=False, lineterminator="\n")
    if re.search("[\r;\t]", text):  # The csv module leaves these bare, but a spreadsheet starts a row or cell at them.
        text = safe.to_csv(index=False, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    atomic.write_bytes(path, text.encode())


def read_table(path: Place, texts: Sequence[str] = _LABELS) -> pd.DataFrame:
    """A result's CSV file, as it was before it was written. In the `texts`, a name such as "NA" or "01" stays so."""
    try:
        return pd.read_csv(io.BytesIO(path.read_bytes()), converters=dict.fromkeys(texts, _live)).rename(columns=_live)
    except s3.Refused:
        raise
    except (OSError, ValueError):
        raise damaged(path) from None


def optional_table(path: Place, texts: Sequence[str] = _LABELS) -> pd.DataFrame | None:
    return read_table(path, texts) if path.exists() else None


def damaged(path: Place) -> InputError:
    return InputError(f"{path} is missing or damaged. Run the study again, which needs no new runs.")


def _is_formula(text: object) -> bool:
    return isinstance(text, str) and text.lstrip().startswith(("=", "+", "-", "@"))


def _inert(text: object) -> object:
    return f"'{text}" if _is_formula(text) else text


def _live(text: str) -> str:
    return text[1:] if text.startswith("'") and _is_formula(text[1:]) else text
