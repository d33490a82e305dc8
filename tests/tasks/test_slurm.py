"""Studies on a real one-node SLURM. Its shortest wall time is a minute, so these take several."""

import os
import re
import shutil
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest

from support import PATH, ROOT, Family, until

pytestmark = pytest.mark.slow

CONFIGURATION = """
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
AuthType=auth/munge
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
MinJobAge=3600
SelectType=select/cons_tres
SlurmdParameters=config_overrides
NodeName=localhost NodeAddr=127.0.0.1 CPUs=16 RealMemory=64000
PartitionName=main Nodes=localhost Default=YES
PartitionName=short Nodes=localhost MaxTime=5
"""
CLUSTER = """
[cluster]
class = "dask_jobqueue.SLURMCluster"
{size}
[cluster.arguments]
cores = {processes}
processes = {processes}
memory = "4GB"
interface = "lo"
log_directory = "logs"
{arguments}
"""


class Slurm:
    """Its daemons listen on every interface, so they get a network of their own, which has only loopback."""

    def __init__(self, folder, stack):
        self.env = {name: value for name, value in os.environ.items() if not name.startswith("PREFECT_API_")}
        self.env |= {"PATH": PATH, "SLURM_CONF": str(folder / "slurm.conf")}
        folder.chmod(0o711)  # As munge demands of its socket's folder.
        (folder / "slurm.conf").write_text(CONFIGURATION.format(folder=folder))
        (folder / "munge.key").touch(0o600)
        (folder / "munge.key").write_bytes(os.urandom(128))
        files = [f"--{name}-file={folder}/munge.{name}" for name in ("key", "pid", "seed")]
        # SLURM resolves no IPv4 address on a host that has none but 127.0.0.1.
        setup = 'ip link set lo up && ip address add 127.0.0.2/8 dev lo && hostname localhost && exec "$@"'
        apart = ["unshare", "--net", "--uts", "sh", "-c", setup, "sh"]
        munged = ["munged", "--foreground", f"--socket={folder}/munge.socket", *files]
        munge = stack.enter_context(Family([*apart, *munged], folder / "munged.log"))
        until((folder / "munge.socket").exists, 30)
        self.inside = ["nsenter", f"--target={munge.process.pid}", "--net", "--uts"]
        for daemon in ("slurmctld", "slurmd"):
            stack.enter_context(Family([*self.inside, daemon, "-D"], folder / f"{daemon}.log", self.env))
        until(lambda: "idle" in self.ask("sinfo"), 60)

    def ask(self, *command, cwd=None):
        return subprocess.run([*self.inside, *command], env=self.env, cwd=cwd, capture_output=True, text=True).stdout

    def submit(self, bench, arguments, size="workers = 1", processes=1, options=("--no-prefect",)):
        """The example's job.sh, on the bench's study."""
        bench.settings(extra=CLUSTER.format(size=size, processes=processes, arguments=arguments))
        bench.out = bench.folder / "runs"
        return self.ask("sbatch", "--parsable", ROOT / "examples/slurm/job.sh", *options, cwd=bench.folder).strip()

    def study(self, bench, *settings):
        return self.finish(bench, self.submit(bench, *settings))

    def finish(self, bench, job):
        """Its exit code, its output, and how each of its workers' jobs ended. No job or key may be left."""
        try:
            until(lambda: job not in self.ask("squeue", "-h", "-o", "%i").split(), 900)
            until(lambda: not self.ask("squeue", "-h"), 60)
        finally:
            self.ask("scancel", "--me")
        assert not list(bench.folder.rglob(".sre-jobs-*"))
        ended = [line.split() for line in self.ask("squeue", "-h", "-t", "all", "-o", "%i %T").splitlines()]
        output = (bench.folder / f"slurm-{job}.out").read_text()
        assert "Traceback" not in output
        code = re.search(r"ExitCode=(\d+)", self.ask("scontrol", "show", "job", job))[1]
        return int(code), output, [state for number, state in ended if int(number) > int(job)]


@pytest.fixture(scope="module")
def slurm():
    if os.geteuid() or not all(map(shutil.which, ("slurmctld", "slurmd", "munged", "ip"))):
        pytest.skip("needs root, and Debian's slurm-wlm, munge and iproute2")
    with ExitStack() as stack:
        yield Slurm(Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="slurm-"))), stack)


# It fails when it is told to end, as many programs do.
SLOW = """
import signal
signal.signal(signal.SIGTERM, lambda *_: 1 / 0)
time.sleep({seconds})
"""
FIRST_DIES = 'job_script_prologue = ["mkdir died && exit 1"]'


@pytest.mark.parametrize(
    ("size", "processes", "options"), [("workers = 2", 1, ()), ("maximum = 2", 2, ("--no-prefect",))]
)
def test_a_study_outlasts_its_workers_wall_time_and_a_first_job_that_dies(slurm, bench, size, processes, options):
    bench.model(SLOW.format(seconds=5))
    code, output, jobs = slurm.study(bench, f'walltime = "00:01:00"\n{FIRST_DIES}', size, processes, options)
    assert code == 0, output
    assert {"FAILED", "TIMEOUT"} <= set(jobs)
    assert bench.summary()["simulations"]["by_status"] == {"ok": 40}
    assert bench.summary()["parameters"]["level"]["mean"] == pytest.approx(bench.exact()[0][0], abs=0.2)


def test_a_run_longer_than_the_wall_time_is_an_error(slurm, bench):
    bench.model(SLOW.format(seconds="600 * ((FOLDER / 'calls').exists())"))
    code, output, jobs = slurm.study(bench, 'walltime = "00:01:00"')
    assert (code, jobs.count("TIMEOUT")) == (1, 3), output
    assert "Raise `walltime`" in output
    assert "DUE TO TIME LIMIT" in output
    assert bench.stored().status.tolist() == ["ok"]


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ('queue = "nowhere"', "sbatch: error: invalid partition specified: nowhere"),
        ('queue = "short"\nwalltime = "01:00:00"', "is PENDING (Partition"),  # Config at first, then TimeLimit.
        ('python = "/no/python"', "/no/python: No such file or directory"),
        ('job_extra_directives = ["-o /no/folder/out", "-e /no/folder/err"]', "It left no log"),
    ],
)
def test_jobs_that_can_give_no_worker_are_an_error(slurm, bench, arguments, said):
    code, output, _ = slurm.study(bench, arguments)
    assert code == 1
    assert said in output.partition("Error: ")[2]


def test_a_study_whose_own_job_is_ended_leaves_no_job_or_key(slurm, bench):
    job = slurm.submit(bench, 'job_extra_directives = ["--begin=now+3600"]')
    until(lambda: "BeginTime" in slurm.ask("squeue"))
    slurm.ask("scancel", job)
    assert slurm.finish(bench, job)[2] == ["CANCELLED"]


def test_a_job_in_the_queue_is_waited_for_aloud(slurm, bench):
    code, output, jobs = slurm.study(bench, 'job_extra_directives = ["--begin=now+20"]')
    assert (code, len(jobs)) == (0, 1), output
    assert re.search(r"Waiting for a Dask worker .*job \d+ is PENDING \(BeginTime\)", output)
