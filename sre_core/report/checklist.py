"""Each check of a result: the question that it asks, and its answer in a sentence or two."""

import math
from typing import Literal, NamedTuple

from sre_core.checks.model_error import LIKELY, memory_in_words, size_in_words
from sre_core.report.verdict import asks_for_runs, verdict
from sre_core.store.summary import Summary


class Check(NamedTuple):
    question: str
    grade: Literal["good", "caution", "bad", "neutral"]
    answer: str
    explanation: str


def checklist(summary: Summary) -> list[Check]:
    makers = _resemblance, _model_error, _coverage, _draws, _information, _budget
    return [check for make in makers if (check := make(summary))]


def _resemblance(summary: Summary) -> Check:
    question = "Do the data look like the model's runs?"
    how = "Their range, jumps, noise and course were compared with those of the runs"
    p_value = f"(p = {summary.checks.misspecification_p:.2g})"
    if groups := summary.groups:
        how = "Each group's data were compared with the fitted model's"
        p_value = f"(the worst is {groups.worst}, with a misfit of {groups.misfit[groups.worst]:.1f})"
    if "misspecified" in summary.codes:
        return Check(question, "bad", "No", f"{how}, and they stand out.")
    if summary.model_error and summary.model_error.probability > LIKELY and "heterogeneous" not in summary.codes:
        text = "Their size is that of the runs, and the error does not do the model's work."
        return Check(question, "good", "Yes, once its error is allowed for", text)
    if "heterogeneous" in summary.codes:
        return Check(
            question, "bad", "Not together", f"{how} {p_value}, but no one set of parameters suits all series."
        )
    return Check(question, "good", "Yes", f"{how}, and they do not stand out {p_value}.")


def _model_error(summary: Summary) -> Check | None:
    question, error = "Is the model a little wrong?", summary.model_error
    if error is None or "misspecified" in summary.codes:
        return None
    text = f"A lasting drift or an outlier has the probability {error.probability:.2f}."
    text += " Every answer allows for that." * bool(error.drift or error.outliers)
    if error.drift:
        sizes = " and ".join(f"{size_in_words(one)} for {name}" for name, one in error.drift.items())
        text += (
            f" A drift ({error.drift_probability:.2f}) would be about {sizes}, and last about {memory_in_words(error)}."
        )
    if error.probability > LIKELY:
        return Check(question, "caution", "Yes" if error.probability > 0.9 else "Probably", text)
    return Check(question, "good", "It shows no sign of that" if error.probability < 0.25 else "Probably not", text)


def _coverage(summary: Summary) -> Check:
    question, checks = "Do the intervals hold the truth as often as they claim?", summary.checks
    text = (
        f"Each of {checks.held_out_runs} runs stood in for the data, before a fit that had not learnt from it. "
        f"The 90% regions held its true parameters {checks.coverage_90:.0%} of the time."
    )
    if panels := checks.panels:
        text += (
            f" With the runs taken {panels.size} at a time, as a panel, 90% intervals did so in "
            f"{panels.coverage_90:.0%} of {panels.tests} tests."
        )
    elif summary.groups:
        text += " That tests one group at a time, each with its own gaps."
    elif (series := summary.observation.series) > 1:
        text += f" That tests one series at a time; errors can add up over the {series} of this panel."
    text += " This covers the last round's region only, not the whole prior." * (not summary.serves_any_observation)
    if checks.calibration == "too narrow" and "overconfident" not in summary.codes:
        reason = "The posterior allows for a drift, and is far wider than those."
        reason = reason if "model_error" in summary.codes else "The likelihood is as good as exact, so that is chance."
        return Check(question, "neutral", "Less often, but harmlessly", f"{text} {reason}")
    if checks.calibration == "too narrow":
        return Check(question, "bad", "No, they are too narrow", text)
    if verdict(summary)[0] == "bad":
        return Check(question, "neutral", "On simulated data only", f"{text} That cannot vouch for this posterior.")
    return Check(
        question, "good", "Yes, they err on the wide side" if checks.calibration == "too wide" else "Yes", text
    )


def _draws(summary: Summary) -> Check:
    question = "Did the sampler explore the whole posterior?"
    text = f"Its draws are worth {summary.checks.effective_draws:.0f} independent ones, and 400 are needed."
    if "truncated" in summary.codes:
        return Check(
            question, "bad", "No", f"It can go only where there are runs, and the posterior goes further. {text}"
        )
    if "unsettled" in summary.codes:
        return Check(question, "bad", "No", f"The runs show too little of the simulator there. {text}")
    if "sampler" in summary.codes:
        return Check(question, "bad", "No", f"{text} It must also settle within its limit of stages.")
    return Check(question, "good", "Yes", text)


def _information(summary: Summary) -> Check:
    question = "Do the data, and not the prior, decide the answer?"
    faults = {"uninformed": "hardly differs from its prior", "prior_edge": "presses against the edge of its prior"}
    if found := [words for code, words in faults.items() if code in summary.codes]:
        text = f"The posterior of at least one parameter {', and that of at least one '.join(found)}."
        return Check(question, "caution", "Not everywhere", text)
    return Check(question, "good", "Yes", "Each parameter's posterior differs from its prior, and lies within it.")


def _budget(summary: Summary) -> Check:
    question, checks = "Would more runs help?", summary.checks
    if any(map(asks_for_runs, summary.warnings)):
        return Check(question, "neutral", "Yes", "A problem above needs them.")
    if any("raise the budget" in one.message for one in summary.warnings) and not checks.more_runs_would_help:
        return Check(question, "neutral", "Only with a wider prior", "Its new parts would need runs of their own.")
    if checks.more_runs_would_help is None:
        return Check(question, "neutral", "Too early to tell", "There are too few runs to fit on half of them.")
    if not checks.more_runs_would_help:
        text = "The score on held-out runs did not rise by more than its noise over the last half of the runs."
        return Check(question, "neutral", "This check shows no gain", text)
    text = "The score on held-out runs is still rising."
    if nats := checks.nats_from_doubling:
        narrowing = -math.expm1(-nats / len(checks.recovery_r2))
        text += f" Twice as many runs should narrow a typical interval by about {narrowing:.0%}."
    return Check(question, "neutral", "Yes", text)
