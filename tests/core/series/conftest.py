import pytest

from sre_core.series.reading import read_observation
from sre_core.series.settings import ObservedSection


@pytest.fixture(scope="session")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("observed") / "data.csv"

    def read(content, **keys):
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_observation(path, ObservedSection(file=path.name, **keys))

    return read
