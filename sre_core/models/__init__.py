"""The three models of the SignatuRE paper, with their exact posteriors."""

from sre_core.errors import InputError
from sre_core.models import epidemic, ma2, ou
from sre_core.models.model import Model

__all__ = ["NAMES", "Model", "get"]

_MODELS = {"ou": ou.MODEL, "ma2": ma2.MODEL, "epidemic": epidemic.MODEL}
NAMES = tuple(_MODELS)


def get(name: str) -> Model:
    """The built-in model `ou`, `ma2` or `epidemic`."""
    if name not in _MODELS:
        raise InputError(f"Unknown model {name!r}; choose from {', '.join(NAMES)}.")
    return _MODELS[name]
