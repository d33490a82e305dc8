"""An estimator's two files, and knowing its prior again."""

import hashlib
import io
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

from sre_core.arrays import Array
from sre_core.errors import InputError
from sre_core.files import atomic, codec, formats
from sre_core.files.places import Place
from sre_core.priors.prior import Prior, changed_parameters


def save(folder: Place, prior: Prior, parts: Mapping[str, Any]) -> None:
    arrays: dict[str, Array] = {}
    encoded = {name: codec.encode(part, arrays) for name, part in parts.items()}
    packed = io.BytesIO()
    np.savez(packed, allow_pickle=False, **arrays)
    atomic.write_bytes(folder / "estimator.npz", packed.getvalue())
    header = {
        "sha256": hashlib.sha256(packed.getvalue()).hexdigest(),
        "parameters": prior.names,
        "prior": prior.describe(),
        "prior_quantiles": prior.quantiles(),
    }
    formats.write(folder / "estimator.json", {**header, "parts": encoded})


def load(folder: Place, prior: Prior | None) -> tuple[Prior, dict[str, Any]]:
    path, arrays = folder / "estimator.json", folder / "estimator.npz"
    if (
        not path.exists()
        and (folder / "summary.json").exists()
        and "groups" in formats.read("summary", folder / "summary.json")
    ):
        raise InputError(f"{folder} was fitted to groups that differ, and so has no estimator for other data.")
    saved = formats.read("estimator", path)
    packed = arrays.read_bytes() if arrays.exists() else b""
    with formats.parsing(path):
        if hashlib.sha256(packed).hexdigest() != saved["sha256"]:
            raise InputError(f"{arrays} is missing or damaged. Fit again (`sre run` needs no new runs for that).")
        if prior is not None:
            _require_same(prior, saved, path)
        elif saved["prior"] is None:
            raise InputError(f"{path} was fitted with a prior that holds code; pass it as prior=...")
        with np.load(io.BytesIO(packed)) as file:
            parts = {name: codec.decode(part, file) for name, part in saved["parts"].items()}
        return prior or Prior.from_description(saved["prior"]), parts


def _require_same(prior: Prior, saved: Mapping[str, Any], path: Place) -> None:
    """The ratio is a function of z, so under another prior it would be read at the wrong parameters."""
    if list(prior.names) != saved["parameters"]:
        raise InputError(f"{path} was fitted for the parameters {saved['parameters']}, not {list(prior.names)}.")
    quantiles = saved["prior_quantiles"] or _recovered_quantiles(saved, path.parent / "manifest.json")
    if quantiles is None:
        warnings.warn(
            f"{path} does not record its prior, so the one given cannot be checked; any other gives wrong results. "
            "Save the estimator again to record it.",
            stacklevel=4,
        )
    elif names := changed_parameters(quantiles, prior.quantiles()):
        raise InputError(
            f"{path} was fitted with another prior of {', '.join(names)}. Restore that prior, or fit again with "
            "the new one: `sre run` keeps the stored runs."
        )


def _recovered_quantiles(saved: Mapping[str, Any], manifest: Place) -> dict[str, list[float]] | None:
    """Format 1 stored none. They follow from a description, or from a run folder that has had only one prior."""
    if saved["prior"]:
        return Prior.from_description(saved["prior"]).quantiles()
    if manifest.exists():
        folder = formats.read("manifest", manifest)
        if not any(entry["change"].startswith("the prior") for entry in folder["accepted"]):
            return folder["identity"]["prior"]
    return None
