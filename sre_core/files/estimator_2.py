"""An estimator, from format 2 to 3. Declared noise becomes a head of the pool, and a few fields are renamed."""

from typing import Any

_RENAMED = {
    "steps": {"memory": "history"},
    "summaries head": {"emulator": "likelihood"},
    "declared head": {"latent": "emulator"},
}
_DROPPED = {"step head": ("usual",), "declared head": ("error",), "pooled": ("declared", "declared_weight")}
"""The first served the checks, which fit such an estimator again. Its temperature holds the second."""


def upgraded(stored: dict[str, Any]) -> dict[str, Any]:
    parts = {"radius" if name == "reach" else name: part for name, part in stored["parts"].items()}
    if (ratio := parts["ratio"])["type"] == "declared head":
        alone = {"frame": parts["frame"], "heads": [], "weights": [], "declared": ratio, "declared_weight": 1.0}
        ratio = {"type": "pooled", "fields": alone | {"scaling": None, "embedding": None}}
    return {**stored, "parts": parts | {"ratio": _today(ratio, ratio["fields"].get("scaling"))}}


def _today(value: Any, scaling: Any) -> Any:
    if isinstance(value, list):
        return [_today(item, scaling) for item in value]
    if not (isinstance(value, dict) and "type" in value):
        return value
    kind, fields = value["type"], dict(value["fields"])
    if kind == "pooled" and fields["declared"]:
        fields["heads"] = [*fields["heads"], fields["declared"]]
        fields["weights"] = [*fields["weights"], {"values": [fields["declared_weight"]]}]
    if kind == "pooled":
        fields["snapped"] = False
    if kind in ("autoregression head", "trajectory head"):
        fields["scaling"] = scaling
    kept = {
        _RENAMED.get(kind, {}).get(name, name): item
        for name, item in fields.items()
        if name not in _DROPPED.get(kind, ())
    }
    return {
        "type": "noise head" if kind == "declared head" else kind,
        "fields": {k: _today(v, scaling) for k, v in kept.items()},
    }
