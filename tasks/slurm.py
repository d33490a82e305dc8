"""What SLURM says of jobs."""

import re
import subprocess
from collections.abc import Collection
from typing import Any

_DOOMED = re.compile(
    r"PartitionTimeLimit|PartitionConfig|BadConstraints|Invalid(Account|QOS)|(Account|QOS)NotAllowed|"
    r"Per(Job|Node)|MaxMemPerLimit|QOSMin|DependencyNeverSatisfied|launch.failed"
)
"""Reasons for which a job is accepted, and then left in the queue for ever."""
_ENDED = {"BOOT_FAIL", "CANCELLED", "COMPLETED", "DEADLINE", "FAILED", "NODE_FAIL", "OUT_OF_MEMORY", "TIMEOUT"}


def answers_for(job: Any) -> bool:
    """Whether `states` would know of such a job. It would not of one that is sent on to another cluster."""
    return type(job).config_name == "slurm" and not re.search(r"\s(-M|--cluster)", job.job_header)


def states(jobs: Collection[str]) -> dict[str, tuple[str, bool]]:
    """Each job's state in words, and whether it may yet give a worker. Empty if SLURM cannot be asked just now."""
    command = ["squeue", "--noheader", "--all", "--states=all", "--format=%i %T %r", f"--jobs={','.join(jobs)}"]
    try:
        answer = subprocess.run(command, capture_output=True, text=True, timeout=20)
    except (OSError, subprocess.TimeoutExpired):
        return {}
    if answer.returncode and "Invalid job id" not in answer.stderr:
        return {}
    found = dict.fromkeys(jobs, ("no longer in the queue", False))
    for job, state, reason in re.findall(r"^(\d+) (\w+) (.*)$", answer.stdout, re.MULTILINE):
        words = state if reason == "None" else f"{state} ({reason})"
        found[job] = words, state not in _ENDED and not _DOOMED.search(reason)
    return found
