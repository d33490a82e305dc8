"""The files of forecasts and quantities."""

import io
from collections.abc import Mapping
from contextlib import suppress

import pandas as pd

from sre_core.errors import InputError
from sre_core.files import s3
from sre_core.files.places import Place
from sre_core.store.results import stored_results

_TEXTS = ("scenario", "group", "channel", "date")


def read_table(path: Place) -> pd.DataFrame | None:
    """As it was before `write_table` made its text inert. A name such as "NA" or "01" stays as it is."""
    if not path.exists():
        return None
    try:
        table = pd.read_csv(io.BytesIO(path.read_bytes()), converters=dict.fromkeys(_TEXTS, _live))
    except s3.Refused:
        raise
    except (OSError, ValueError):
        raise InputError(f"{path} is damaged. Run the study again, which needs no new runs.") from None
    return table.rename(columns=_live)


def _live(text: str) -> str:
    return text[1:] if text.startswith("'") and text[1:].lstrip().startswith(("=", "+", "-", "@")) else text


def earlier_forecasts(folder: Place, digest: str) -> Mapping[str, pd.DataFrame]:
    """By when it was made: the last forecast from each observation but this one."""
    latest = {summary.observation.digest: (path, summary) for path, summary in stored_results(folder)}
    found = {}
    for path, summary in (pair for key, pair in latest.items() if key != digest):
        with suppress(InputError):  # A damaged archive must not stop today's result.
            if (table := read_table(path / "forecast.csv")) is not None and {"scenario", "quantile", "value"} <= set(
                table
            ):
                found[summary.finished + "+" * (summary.finished in found)] = table
    return found
