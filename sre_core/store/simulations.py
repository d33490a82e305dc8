"""The Parquet record of what has been simulated."""

import io
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from sre_core.errors import RunError
from sre_core.files import atomic, formats
from sre_core.series.labelled import Series

_SCALARS = {
    "index": pa.int64(),
    "round": pa.int64(),
    "seed": pa.int64(),
    "status": pa.string(),
    "purpose": pa.string(),
    "seconds": pa.float64(),
    "message": pa.string(),
}
COLUMNS = (*_SCALARS, "times", "channels", "series")

MISSING = ("timeout", "killed", "lost")
"""Statuses that say nothing about the parameters. Every other one but `ok` is the model's own failure."""

_FILE_ROWS, _FILE_VALUES = 1000, 500_000
_FORMAT_KEY = b"sre_format"


@dataclass(frozen=True)
class Record:
    index: int
    round: int
    seed: int
    status: str
    purpose: str
    seconds: float
    message: str
    theta: tuple[float, ...]
    series: Series | None


class Simulations:
    """Every run, by index.

    A new row goes into its round's latest file, which is rewritten and renamed into place until it is
    full. So files stay few, and at no moment is a row missing or stored twice.
    """

    def __init__(self, folder: Path, parameters: Sequence[str]) -> None:
        self.folder, self.parameters = folder, parameters
        self.records: dict[int, Record] = {}
        self.damaged: list[Path] = []
        self._members: dict[Path, list[int]] = {}
        self._homes: dict[int, Path] = {}
        self._latest: dict[int, tuple[Path, int]] = {}
        for path in sorted(folder.glob("[!._]*.parquet")):
            try:
                data = path.read_bytes()
            except OSError as error:
                raise RunError(f"Cannot read {path}: {error.strerror}.") from None
            try:
                table = pq.ParquetFile(io.BytesIO(data), page_checksum_verification=True).read()
            except (pa.ArrowException, OSError, ValueError):
                self.damaged.append(path)
                continue
            # A file that can be read holds runs that were paid for, so it is never set aside to be made again.
            with formats.parsing(path):
                version = int((table.schema.metadata or {}).get(_FORMAT_KEY, 1))
                found = _records(formats.upgrade("runs", table, version, path), parameters)
            self._members[path] = [record.index for record in found]
            self._homes |= dict.fromkeys(self._members[path], path)
            self.records |= {record.index: record for record in found}

    def put(self, records: Iterable[Record]) -> None:
        """Store new rows, and replace those whose index is stored already."""
        changed = set()
        for record in records:
            if record.index not in self._homes:
                self._homes[record.index] = self._room_for(record)
                self._members[self._homes[record.index]].append(record.index)
            self.records[record.index] = record
            changed.add(self._homes[record.index])
        for path in sorted(changed):
            buffer = io.BytesIO()
            table = _table([self.records[index] for index in sorted(self._members[path])], self.parameters)
            pq.write_table(
                table, buffer, use_dictionary=["status", "purpose", "times.list.element"], write_page_checksum=True
            )
            atomic.write_bytes(path, buffer.getvalue())

    def to_frame(self) -> pd.DataFrame:
        return _table([self.records[index] for index in sorted(self.records)], self.parameters).to_pandas()

    def _room_for(self, record: Record) -> Path:
        path, size = self._latest.get(record.round, (None, 0))
        if path is None or size >= _FILE_VALUES or len(self._members[path]) >= _FILE_ROWS:
            names = (
                self.folder / f"round-{record.round:03}-{part:05}.parquet" for part in range(len(self._members) + 1)
            )
            path, size = next(name for name in names if name not in self._members), 0
            self._members[path] = []
        self._latest[record.round] = path, size + (record.series.values.size if record.series else 0)
        return path


def _table(records: list[Record], parameters: Sequence[str]) -> pa.Table:
    columns = {name: pa.array([getattr(record, name) for record in records], kind) for name, kind in _SCALARS.items()}
    columns |= {name: pa.array([r.theta[i] for r in records], pa.float64()) for i, name in enumerate(parameters)}
    series = [record.series for record in records]
    columns["times"] = pa.array([s and s.times for s in series], pa.list_(pa.float64()))
    columns["channels"] = pa.array([s and s.channels for s in series], pa.list_(pa.string()))
    columns["series"] = pa.array([s and list(s.values.T) for s in series], pa.list_(pa.list_(pa.float64())))
    return pa.table(columns, metadata={_FORMAT_KEY: str(formats.current())})


def _records(table: pa.Table, parameters: Sequence[str]) -> list[Record]:
    if absent := [name for name in (*COLUMNS, *parameters) if name not in table.column_names]:
        raise KeyError(absent[0])
    scalars = table.select(list(_SCALARS)).to_pylist()
    theta = zip(*(table[name].to_pylist() for name in parameters), strict=True)
    nested = (table[name].to_numpy() for name in ("times", "channels", "series"))
    return [
        Record(
            **row,
            theta=values,
            series=None if series is None else Series(times, tuple(channels), np.column_stack(series)),
        )
        for row, values, times, channels, series in zip(scalars, theta, *nested, strict=True)
    ]
