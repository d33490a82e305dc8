"""A result's answers as small tables, which the terminal, the report, notebooks and Prefect all show alike."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from sre_core.report.verdict import verdict

_INTERVAL = ("5%", "median", "95%")


class Table(NamedTuple):
    key: str
    title: str
    header: tuple[str, ...]
    rows: Sequence[tuple[str, ...]]
    note: str


def tables(summary: Mapping[str, Any]) -> list[Table]:
    makers = {
        "forecast": _forecast,
        "earlier_forecasts": _earlier,
        "quantities": _quantities,
        "scenarios": _scenarios,
    }
    doubt = " It rests on a posterior that cannot be trusted yet." * (verdict(summary)[0] == "bad")
    found = [make(summary[key]) for key, make in makers.items() if summary.get(key)]
    found = [table._replace(note=table.note + doubt * (table.key != "earlier-forecasts")) for table in found]
    return found + ([models(summary["comparison"])] if "comparison" in summary else [])


def models(comparison: Mapping[str, Any]) -> Table:
    rows = [
        (
            one["study"],
            f"{one['probability']:.3f}",
            f"{one['bound']} {one['log_bayes_factor']:.2f}".removeprefix("no "),
            f"{one['error']:.2f}",
        )
        for one in comparison["table"]
    ]
    note = " ".join([f"{comparison['verdict']}.", *(warning["message"] for warning in comparison["warnings"])])
    return Table("models", "Models", ("study", "probability", "log Bayes factor", "error"), rows, note)


def _forecast(forecast: Mapping[str, Any]) -> Table:
    rows = [
        (" ".join([one["group"], one["channel"]]).strip(), one["date"] or f"{one['time']:g}", *_interval(one))
        for one in forecast["values"]
    ]
    channel, worst = min(forecast["held_out"].items(), key=lambda pair: pair[1]["coverage_90"])
    which = f" for {channel}, the worst channel" * (len(forecast["held_out"]) > 1)
    note = (
        f"It is conditioned on the data so far. On the {forecast['held_out_runs']} held-out runs most like them, "
        f"90% intervals held the truth {worst['coverage_90']:.0%} of the time{which}, "
        f"with an interval score of {_figure(worst['interval_score'])}."
    )
    return Table("forecast", "Forecast", ("channel", "time", *_INTERVAL), rows, note)


def _earlier(earlier: Mapping[str, Any]) -> Table:
    rows = [
        (channel, str(one["values"]), f"{one['coverage_90']:.0%}", _figure(one["interval_score"]))
        for channel, one in earlier.items()
    ]
    header = "channel", "values", "in 90% interval", "interval score"
    return Table("earlier-forecasts", "Earlier forecasts", header, rows, "Against the data that have come in since.")


def _quantities(quantities: Mapping[str, Any]) -> Table:
    def basis(one: Mapping[str, Any]) -> str:
        return "exact" if one["determined"] else f"{one['held_out']['coverage_90']:.0%}"

    rows = [
        (name, _figure(one["mean"]), *_interval(one), basis(one)) for name, one in quantities.items() if "mean" in one
    ]
    note = (
        "Each is conditioned on the data. The last column says how often 90% intervals held the truth on held-out "
        "runs; an exact quantity follows from the data and the parameters alone."
    )
    return Table("quantities", "Quantities", ("quantity", "mean", *_INTERVAL, "coverage"), rows, note)


def _scenarios(scenarios: Mapping[str, Any]) -> Table:
    header = "scenario: quantity", "baseline", "difference", "5%", "95%"
    note = (
        "Scenario runs share the data's parameters but not its path, so read the differences, not the levels. Each run "
        "is paired with a baseline run that has the same parameters and seed. ± is the standard error of the mean "
        "difference; 5% and 95% are those of single pairs."
    )
    return Table("scenarios", "Scenarios", header, list(_effects(scenarios)), note)


def _effects(scenarios: Mapping[str, Any]) -> Iterator[tuple[str, ...]]:
    for scenario, runs in scenarios.items():
        for name, one in runs["effects"].items():
            low, _, high = _interval(one["difference"])
            difference = f"{_figure(one['difference']['mean'])} ± {_figure(one['error'], 2)}"
            yield f"{scenario}: {name}", _figure(one["baseline"]), difference, low, high


def _interval(figures: Mapping[str, Any]) -> tuple[str, ...]:
    return tuple(_figure(figures[key]) for key in ("q05", "q50", "q95"))


def _figure(value: float, digits: int = 4) -> str:
    """Counts in the thousands are written out."""
    return f"{value:.0f}" if 10**digits <= abs(value) + 0.5 < 1e10 else f"{value:.{digits}g}"
