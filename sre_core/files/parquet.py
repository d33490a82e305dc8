"""Reading Parquet."""

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq


def opened(data: bytes) -> pq.ParquetFile:
    return pq.ParquetFile(_owned(data), page_checksum_verification=True)


def read(data: bytes) -> pa.Table:
    return opened(data).read()


def read_frame(data: bytes) -> pd.DataFrame:
    return pd.read_parquet(pa.BufferReader(_owned(data)), page_checksum_verification=True)


def _owned(data: bytes) -> pa.Buffer:
    """A copy that Arrow owns.

    Arrow's threads may let go of their source after the read has returned. If it is a Python object, even bytes,
    that takes the interpreter's lock, and asking for it while Python exits aborts the process.
    """
    copy = pa.BufferOutputStream()
    copy.write(data)
    return copy.getvalue()
