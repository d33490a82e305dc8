"""What stored runs depend on: the simulator, the prior and the seed."""

from typing import Any

import numpy as np

from sre_core.study.study import Study


def of(study: Study) -> dict[str, Any]:
    """The prior is known by its values at fixed points, so that rewriting it in other words changes nothing."""
    d = len(study.prior)
    probe = study.prior.from_normal(3 * np.sin(np.arange(1.0, 1 + 25 * d)).reshape(d, 25).T)
    program = study.program
    return {
        "simulator": program and {"call": program.python or list(program.command or ()), "files": program.digests()},
        "prior": dict(zip(study.prior.names, probe.T.tolist(), strict=True)),
        "seed": study.inference.seed,
    }


def differences(old: dict[str, Any], new: dict[str, Any]) -> list[str]:
    """In words, each continuing "runs made before …"."""
    found = []
    if old["simulator"] and new["simulator"]:
        was, now = old["simulator"], new["simulator"]
        if was["call"] != now["call"]:
            found.append(f"the simulator changed from {was['call']} to {now['call']}")
        names = sorted({*was["files"], *now["files"]})
        if files := [name for name in names if was["files"].get(name) != now["files"].get(name)]:
            found.append(f"the simulator's files changed ({', '.join(files[:8])}{', …' * (len(files) > 8)})")
    if list(old["prior"]) != list(new["prior"]):
        found.append("the prior's parameters changed")
    elif names := [n for n in old["prior"] if not np.allclose(old["prior"][n], new["prior"][n], rtol=1e-6, atol=0)]:
        found.append(f"the prior of {', '.join(names)} changed")
    if old["seed"] != new["seed"]:
        found.append(f"the seed changed from {old['seed']} to {new['seed']}")
    return found
