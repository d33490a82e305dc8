"""From format 1 to 2. The values here are those that format 1 was written with, so they never change."""

from typing import Any

_CONSTANTS: dict[str, dict[str, Any]] = {
    "autoregression head": {"lags": 4},
    "basis": {"width": 4},
    "emulator head": {"degrees": 5, "extra": [0, 1, 3], "pooling": 0.02, "shrinkage": 0.1},
    "held-out": {"lines": None},
    "layout": {"censoring": None},
    "mixture": {"mass": 0.999},
    "network": {
        "sizes": {
            "type": "network sizes",
            "fields": {"units": 50, "blocks": 2, "gru_units": 32, "gru_layers": 2, "summaries": 3},
        }
    },
    "paper": {"dyadic_order": 1},
    "pooled": {"declared": None, "declared_weight": 0},
    "trajectory head": {"points": 32, "values": 128},
    "views": {"points": 64},
    "bespoke": {"example": None, "example_summaries": None},
}


def _with_constants(value: Any) -> Any:
    if isinstance(value, list):
        return [_with_constants(item) for item in value]
    if isinstance(value, dict) and "type" in value:
        fields = {name: _with_constants(item) for name, item in value["fields"].items()}
        return {"type": value["type"], "fields": fields | _CONSTANTS.get(value["type"], {})}
    return value


def _estimator(stored: dict[str, Any]) -> dict[str, Any]:
    parts = {name: _with_constants(part) for name, part in stored["parts"].items()}
    return {**stored, "parts": parts, "prior_quantiles": None}


def _plan(stored: dict[str, Any]) -> dict[str, Any]:
    parts, proposal = stored["proposal"], None
    if parts:
        gaussians = [{"type": "gaussian", "fields": {k: {"values": p[k]} for k in ("mean", "root")}} for p in parts]
        fields = {"weights": {"values": [part["weight"] for part in parts]}, "components": gaussians}
        proposal = _with_constants({"type": "mixture", "fields": fields})
    return {**stored, "proposal": proposal, "level": None}


def _manifest(stored: dict[str, Any]) -> dict[str, Any]:
    prior = stored["study"]["settings"]["prior"]
    return {**stored, "priors": [] if isinstance(prior.get("python"), str) else [prior]}


STEP = {"estimator": _estimator, "plan": _plan, "manifest": _manifest}
