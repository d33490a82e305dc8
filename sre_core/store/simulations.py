"""The Parquet record of what has been simulated."""

import io
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import count, repeat

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from sre_core.errors import RunError
from sre_core.files import atomic, formats, parquet, s3
from sre_core.files.places import Place, find
from sre_core.series.labelled import Series, shared
from sre_core.series.timing.dates import Clock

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
LABELS = "time_labels"
"""One more column, in the files of runs that gave dates or durations."""

GROUP = "group"
"""And one in those of runs for a group."""
OUTAGE = "outage"
"""The status of a run that failed while the machine was at fault. It is made again unasked."""
MISSING = ("timeout", "killed", "lost", OUTAGE)
"""Statuses that say nothing about the parameters. Every other one but `ok` is the model's own failure."""

_FILE_ROWS = 1000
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
    group: str = ""

    @property
    def is_made_here(self) -> bool:
        """As opposed to imported, even under one of our plans."""
        return self.purpose != "import" and self.seconds > 0


class Writer:
    """Stores each file before it returns."""

    file_values = 500_000
    """A file is full once its series hold this many."""

    def write(self, files: Iterable[tuple[Place, bytes]]) -> None:
        for path, data in files:
            atomic.write_bytes(path, data)

    def flush(self) -> None:
        pass


class Simulations:
    """Every run, by index.

    A new row goes into its round's latest file, which is rewritten and renamed into place until it is
    full. So files stay few, and at no moment is a row missing or stored twice.
    """

    def __init__(self, folder: Place, parameters: Sequence[str]) -> None:
        self.folder, self.parameters = folder, parameters
        self.writer = Writer()
        self.records: dict[int, Record] = {}
        self.damaged: list[Place] = []
        self._members: dict[Place, list[int]] = {}
        self._homes: dict[int, Place] = {}
        self._latest: dict[int, tuple[Place, int]] = {}
        for path, data in _contents(find(folder, "[!._]*.parquet")):
            try:
                table = parquet.read(data)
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
        changed, new = set(), {}
        for record in records:
            if record.index not in self._homes:
                self._homes[record.index] = self._room_for(record)
                self._members[self._homes[record.index]].append(record.index)
            new[record.index] = record
            changed.add(self._homes[record.index])
        if new:  # A new dict, since another thread may be going through the old one.
            self.records = self.records | new
        self.writer.write((path, self._encoded(path)) for path in sorted(changed, key=str))

    def put_on(self, clock: Clock) -> None:
        """Count the runs' dates by this clock. Only in memory: their stored times are as they first came out."""
        dated = {i: r for i, r in self.records.items() if r.series and r.series.labels}
        self.records = self.records | {i: replace(r, series=r.series and r.series.on(clock)) for i, r in dated.items()}

    def flush(self) -> None:
        """Wait until all that was put is in the folder itself, and not only safe on this machine."""
        self.writer.flush()

    def to_frame(self) -> pd.DataFrame:
        return _table([self.records[index] for index in sorted(self.records)], self.parameters).to_pandas()

    def _encoded(self, path: Place) -> bytes:
        return encoded([self.records[index] for index in sorted(self._members[path])], self.parameters)

    def _room_for(self, record: Record) -> Place:
        path, size = self._latest.get(record.round, (None, 0))
        if path is None or size >= self.writer.file_values or len(self._members[path]) >= _FILE_ROWS:
            names = (self.folder / f"round-{record.round:03}-{part:05}.parquet" for part in count())
            path, size = next(name for name in names if name not in self._members and name not in self.damaged), 0
            self._members[path] = []
        self._latest[record.round] = path, size + (record.series.values.size if record.series else 0)
        return path


def encoded(records: list[Record], parameters: Sequence[str]) -> bytes:
    repeating = ["status", "purpose", "times.list.element", f"{LABELS}.list.element"]
    pq.write_table(
        _table(records, parameters), buffer := io.BytesIO(), use_dictionary=repeating, write_page_checksum=True
    )
    return buffer.getvalue()


def _contents(paths: Sequence[Place]) -> Iterator[tuple[Place, bytes]]:
    """Several at once, since a store's time goes on waiting for each."""

    def read(path: Place) -> tuple[Place, bytes]:
        try:
            return path, path.read_bytes()
        except OSError as error:
            raise RunError(f"Cannot read {path}: {error.strerror}.") from None

    with ThreadPoolExecutor(s3.CONNECTIONS) as pool:
        for start in range(0, len(paths), s3.CONNECTIONS):  # In batches, or all would be in memory twice.
            yield from pool.map(read, paths[start : start + s3.CONNECTIONS])


def _table(records: list[Record], parameters: Sequence[str]) -> pa.Table:
    columns = {name: pa.array([getattr(record, name) for record in records], kind) for name, kind in _SCALARS.items()}
    columns |= {name: pa.array([r.theta[i] for r in records], pa.float64()) for i, name in enumerate(parameters)}
    series = [record.series for record in records]
    columns["times"] = pa.array([s and s.times for s in series], pa.list_(pa.float64()))
    columns["channels"] = pa.array([s and s.channels for s in series], pa.list_(pa.string()))
    columns["series"] = pa.array([s and list(s.values.T) for s in series], pa.list_(pa.list_(pa.float64())))
    if any(s and s.labels for s in series):
        columns[LABELS] = pa.array([s and s.labels for s in series], pa.list_(pa.string()))
    if any(record.group for record in records):
        columns[GROUP] = pa.array([record.group for record in records], pa.string())
    return pa.table(columns, metadata={_FORMAT_KEY: str(formats.current())})


def _records(table: pa.Table, parameters: Sequence[str]) -> list[Record]:
    if absent := [name for name in (*COLUMNS, *parameters) if name not in table.column_names]:
        raise KeyError(absent[0])
    scalars = table.select([*_SCALARS, *({GROUP} & set(table.column_names) - set(parameters))]).to_pylist()
    theta = zip(*(table[name].to_pylist() for name in parameters), strict=True)
    nested = (table[name].to_numpy() for name in ("times", "channels", "series"))
    labels = (shared(tuple(one.as_py() or ())) for one in table[LABELS]) if LABELS in table.column_names else repeat(())
    return [
        Record(
            **row,
            theta=values,
            series=None if series is None else Series(times, tuple(channels), np.column_stack(series), own),
        )
        for (row, values, times, channels, series), own in zip(
            zip(scalars, theta, *nested, strict=True), labels, strict=False
        )
    ]
