"""Reading Parquet."""

import pyarrow as pa
import pyarrow.parquet as pq


def opened(data: bytes) -> pq.ParquetFile:
    """From a copy that Arrow owns.

    Arrow's threads may let go of their source after the read has returned. If it is a Python object, even bytes,
    that takes the interpreter's lock, and asking for it while Python exits aborts the process.
    """
    copy = pa.BufferOutputStream()
    copy.write(data)
    return pq.ParquetFile(copy.getvalue(), page_checksum_verification=True)


def read(data: bytes) -> pa.Table:
    return opened(data).read()
