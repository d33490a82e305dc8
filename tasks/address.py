"""The scheduler that the environment names. It is apart from `cluster`, which takes a second to import."""

import dask.config

from sre_core.study.schema import ClusterSection


def with_default_scheduler(settings: ClusterSection) -> ClusterSection:
    """Dask's own setting, DASK_SCHEDULER_ADDRESS, is how a deployment gives its runs a default."""
    address = dask.config.get("scheduler-address", None) if settings == ClusterSection() else None
    return ClusterSection(scheduler=address) if address else settings
