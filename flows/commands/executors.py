"""Who makes a command's runs. On one machine, Dask would add nothing but the time that it takes to start."""

from collections.abc import Iterator
from contextlib import contextmanager

from sre_core.run.local import executor_here
from sre_core.run.simulating.executor import Executor
from sre_core.study.study import Study
from sre_tasks.address import with_default_scheduler


@contextmanager
def executor_for(study: Study) -> Iterator[Executor]:
    if with_default_scheduler(study.spec.cluster).local:
        with executor_here(study) as executor:
            yield executor
    else:
        from sre_tasks.executor import DaskExecutor  # Only here, since Dask takes seconds to load.

        with DaskExecutor(study.spec.cluster) as cluster:
            yield cluster
