"""The one-line answer to whether a posterior can be trusted."""

from collections.abc import Mapping
from typing import Any

SERIOUS = {"misspecified", "no_noise", "heterogeneous", "overconfident", "sampler", "timeouts", "truncated"}
"""These warnings put the posterior itself in doubt. The others limit what it says."""


def verdict(summary: Mapping[str, Any]) -> tuple[str, str]:
    """A grade (good, caution or bad) and its headline."""
    codes = {warning["code"] for warning in summary["warnings"]}
    if codes & SERIOUS:
        return "bad", "Do not trust this posterior yet"
    return ("caution", "Usable, with care") if codes else ("good", "The checks found no problem")
