"""Keeping a dask-jobqueue cluster supplied with jobs.

Its own scaling submits a job and forgets it: it drops a refusal, and waits for ever for a job that has died. So the
cluster gives us its scheduler and its kind of job, and the jobs are submitted and followed here.
"""

import logging
import math
import os
import shlex
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

import dask.config
from dask.utils import parse_timedelta
from distributed import Security

from sre_core.errors import RunError
from sre_core.study.schema import ClusterSection
from sre_tasks import slurm
from sre_tasks.attrition import Attrition
from sre_tasks.job_folder import JobFolder, log_of
from sre_tasks.private import NO_PAGES
from sre_tasks.watch import RESUME

_COMMAND_SECONDS = 60
_IDLE_SECONDS = 60
"""Workers stay through a short fit between rounds, rather than queue again."""
_REFUSALS = 7
"""In a row, with pauses that double, by a queue that has accepted a job before: a minute's worth."""
_log = logging.getLogger("sre_core")


@contextmanager
def job_queue(kind: Any, settings: ClusterSection) -> Iterator["JobQueue"]:
    arguments = dict(settings.arguments)
    job_kind = arguments.get("job_cls") or kind.job_cls
    section = arguments.get("config_name") or job_kind.default_config_name()

    def setting(name: str) -> Any:
        return arguments.get(name) or dask.config.get(f"jobqueue.{section}.{name}", None)

    shared = job_kind.config_name != "htcondor"  # Whose nodes often have no file system in common.
    logs = Path(setting("log_directory") or ".")
    parent = setting("shared_temp_directory") or (logs if shared else tempfile.gettempdir())
    options = setting("scheduler_options") or {}
    wants_pages = "dashboard_address" in options
    scheduler = {"dashboard_address": "127.0.0.1:0", "dashboard": wants_pages, **options}
    chosen = {"protocol", "contact_address"} & {*arguments, *scheduler}
    certified = dask.config.get("distributed.comm.tls.ca-file")
    security = arguments.pop("security", shared and not chosen and not certified) or None
    least = settings.workers or arguments.get("n_workers") or 1
    with JobFolder(Path(os.path.expandvars(parent)).expanduser(), job_kind.cancel_command or "true") as folder:
        arguments |= {"scheduler_options": scheduler, "n_workers": 0}
        with dask.config.set({} if wants_pages else NO_PAGES):
            cluster = kind(**arguments, security=folder.new_keys() if security is True else security)
        with (
            cluster,
            closing(JobQueue(cluster, least, settings.maximum or least, folder, logs)) as queue,
        ):
            yield queue


@dataclass
class _Job:
    handle: Any
    submitted: float
    seen: float | None = None
    """When a worker of its was last connected."""
    state: str = "submitted"
    viable: bool = True


class JobQueue:
    """Between `least` and `most` workers, by how many tasks there have lately been."""

    def __init__(self, cluster: Any, least: int, most: int, folder: JobFolder, logs: Path) -> None:
        self.cluster, self._least, self._most, self._folder, self._logs = cluster, least, most, folder, logs
        self._jobs: dict[str, _Job] = {}
        self._names = (f"sre-{number}" for number in count())
        self._sample = self._handle("sample")
        self._demand: dict[int, float] = {}
        """When each number of tasks was last seen."""
        self._stillborn, self._had, self._last = Attrition(), 0, ""
        self._accepted, self._refusals, self._refusal = False, 0, ""
        self._paused_until = self._queried = 0.0

    def tend(self, workers: int, tasks: int, sparing: bool) -> None:
        now, busy = time.monotonic(), self.cluster.sync(self._workers)
        self._stillborn.see(self._absent())
        self._query(now)
        self._follow(now, busy)
        self._stillborn.see(self._absent())
        if workers > self._had:  # Counted, since a worker that the user has renamed cannot be matched to its job.
            self._stillborn.forgive()
        self._had = workers
        if tasks and not workers and self._stillborn.hopeless:
            raise RunError(
                f"Jobs ended {self._stillborn.generations} times in a row before their workers connected. Check "
                f"[cluster.arguments], such as `interface`, `python` and `job_script_prologue`. {RESUME}{self._last}"
            )
        if tasks and not self._jobs and self._refusals >= (_REFUSALS if self._accepted else 1):
            raise RunError(f"{self._refusal}\nCheck [cluster.arguments]. {RESUME}")
        self._demand = {n: at for n, at in self._demand.items() if now - at < _IDLE_SECONDS} | {tasks: now}
        wanted = max(self._least, min(self._most, max(self._demand)))
        idle = [name for name in self._jobs if not busy.get(name)]
        for name in sorted(idle, key=busy.__contains__)[: max(0, len(self._jobs) - self._jobs_for(wanted))]:
            self._cancel(name)
        missing = self._jobs_for(min(wanted, tasks) if sparing else wanted) - len(self._jobs)
        for _ in range(min(missing, 10)):  # A few at a time, so that Ctrl-C is not kept waiting.
            if now >= self._paused_until:
                self._submit(next(self._names), now)

    def awaited(self) -> str:
        jobs = [f"job {job.handle.job_id} is {job.state}" for job in self._jobs.values()]
        more = f", and there are {len(jobs) - 3} more" * (len(jobs) > 3)
        return ", ".join(jobs[:3]) + more or "a job will be submitted again after a pause"

    def last_words(self) -> str:
        return self._last

    def close(self) -> None:
        for name in list(self._jobs):
            self._cancel(name)

    def _absent(self) -> dict[str, _Job]:
        """The jobs that have yet to connect."""
        return {name: job for name, job in self._jobs.items() if job.seen is None}

    def _jobs_for(self, workers: int) -> int:
        return math.ceil(workers / self._sample.worker_processes)

    async def _workers(self) -> dict[str, int]:
        """How many tasks each connected job has. A coroutine, so that it runs in the scheduler's own thread."""
        busy: dict[str, int] = {}
        for worker in self.cluster.scheduler.workers.values():
            name = "-".join(str(worker.name).split("-")[:2])  # Those of one job differ by a suffix.
            busy[name] = busy.get(name, 0) + len(worker.processing)
        return busy

    def _query(self, now: float) -> None:
        """More and more seldom as jobs wait, since every query is a load on the cluster's controller."""
        absent = {job.handle.job_id: job for job in self._absent().values()}
        if absent and slurm.answers_for(self._sample):
            waited = now - max(job.submitted for job in absent.values())
            if now - self._queried > min(max(2, waited / 4), 60):
                self._queried = now
                for number, (state, viable) in slurm.states(absent).items():
                    absent[number].state, absent[number].viable = state, viable

    def _follow(self, now: float, connected: dict[str, int]) -> None:
        grace = parse_timedelta(dask.config.get("distributed.deploy.lost-worker-timeout"))  # For a nanny to restart it.
        for name, job in list(self._jobs.items()):
            if name in connected:
                if job.seen is None:
                    self._stillborn = Attrition()
                job.seen, job.state = now, "restarting its worker, or ending"
            elif not job.viable or self._folder.has_ended(name) or (job.seen and now - job.seen > grace):
                self._bury(name, now)

    def _bury(self, name: str, now: float) -> None:
        job = self._jobs[name]
        self._cancel(name)
        fate = "lost its workers" if job.seen else "ended before it connected" if job.viable else f"is {job.state}"
        self._last = f"\nJob {job.handle.job_id} {fate}. {log_of(job.handle.job_id, self._logs)}"
        _log.log(logging.INFO if job.seen else logging.WARNING, "Job %s %s.", job.handle.job_id, fate)
        if job.seen is None:
            self._pause(now, self._stillborn.generations)

    def _pause(self, now: float, failures: int) -> None:
        self._paused_until = now + 2 ** min(failures, 8)

    def _handle(self, name: str) -> Any:
        kind, options = self.cluster.new_spec["cls"], dict(self.cluster.new_spec["options"])
        if security := options["security"]:  # dask-jobqueue puts these paths into the script as they are.
            paths = security.get_tls_config_for_role("worker")
            options["security"] = Security(
                tls_ca_file=shlex.quote(paths["ca_file"]),
                tls_worker_cert=shlex.quote(paths["cert"]),
                tls_worker_key=paths["key"] and shlex.quote(paths["key"]),
            )
        scheduler = self.cluster.scheduler
        handle = kind(scheduler.contact_address or scheduler.address, name=name, **options)
        if handle.shebang.endswith("bash") and kind.config_name != "htcondor":
            handle.job_header += f"\n{self._folder.marking(name)}"
        return handle

    def _submit(self, name: str, now: float) -> None:
        handle = self._handle(name)
        try:
            self.cluster.sync(handle.start, callback_timeout=_COMMAND_SECONDS)
        except Exception as error:
            said = str(error).rpartition("stderr:")[2].strip() or str(error).strip() or "it gave no answer"
            self._refusal = f"`{handle.submit_command}` did not accept the workers' job: {said}"
            if self._accepted and not self._refusals:
                _log.warning("%s\nIt will be tried again.", self._refusal)
            self._pause(now, self._refusals)
            self._refusals += 1
            return
        self._jobs[name], self._accepted, self._refusals = _Job(handle, now), True, 0
        self._folder.answer_for(job.handle.job_id for job in self._jobs.values())

    def _cancel(self, name: str) -> None:
        with suppress(OSError):
            self.cluster.sync(self._jobs.pop(name).handle.close, callback_timeout=_COMMAND_SECONDS)
        self._folder.answer_for(job.handle.job_id for job in self._jobs.values())
