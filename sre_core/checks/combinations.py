"""Parameters that the data cannot tell apart: the posterior is a ridge, which only the prior brings to an end."""

import numpy as np
import pandas as pd

from sre_core.arrays import Array
from sre_core.store.summary import Combination

_OPEN = 0.3
"""So much of its prior variance is left to one of the two parts of a sum that is known exactly, and more."""
_TIED, _ADDS = 0.15, 0.7
"""Given the others, it keeps at most that share of its variance; and a further one must leave at most this."""
_PARTS, _LISTED = 5, 10


def combinations(draws: pd.DataFrame, z: Array) -> list[Combination]:
    """Each is a product of powers, or a weighted sum: whichever is fixed more tightly."""
    used = np.array([column.dtype != "category" and column.nunique() > 1 for _, column in draws.items()], dtype=bool)
    names, values, left = draws.columns[used], draws.loc[:, used].to_numpy(float), z[:, used].var(axis=0)
    positive, found = (values > 0).all(axis=0), dict[frozenset[int], Combination]()
    scales = {False: values, True: np.log(np.where(positive, values, 1))}
    covariances = {is_log: np.atleast_2d(np.cov(x.T)) for is_log, x in scales.items()} if len(names) > 1 else {}
    for i in np.argsort(-left)[: (left > _OPEN).sum()].tolist():
        fits = [(*_explaining(covariance, i), is_log) for is_log, covariance in covariances.items()]
        rest, parts, is_log = min(fits, key=lambda fit: fit[0], default=(1, [], False))
        if rest > _TIED or any(known <= {i, *parts} for known in found) or len(found) == _LISTED:
            continue
        covariance, order = covariances[is_log], sorted([i, *parts])
        # The thinnest direction, which a regression would tilt towards its target.
        sds = np.sqrt(covariance.diagonal()[order])
        weights = np.linalg.eigh(covariance[np.ix_(order, order)] / np.outer(sds, sds))[1][:, 0] / sds
        weights = np.array([float(f"{w:.2g}") for w in weights / weights[0]])
        x = scales[is_log][:, order] @ weights
        low, middle, high = np.quantile(x := np.exp(x.clip(-300, 300)) if is_log else x, [0.05, 0.5, 0.95])
        own, figures = list(names[order]), {"mean": x.mean(), "sd": x.std(), "q05": low, "q50": middle, "q95": high}
        found[frozenset(order)] = Combination(**figures, parameters=own, formula=_written(own, weights, is_log))
    return list(found.values())


def _explaining(covariance: Array, i: int) -> tuple[float, list[int]]:
    """By forward selection: the share of its variance that is left, and the others that explain the rest."""
    rest, parts, whole = covariance.copy(), list[int](), covariance[i, i]
    if not whole:
        return 1.0, parts
    while len(parts) < _PARTS - 1:
        gains = rest[i] ** 2 / (rest.diagonal().clip(0) + 1e-9 * covariance.diagonal() + 1e-300)
        gains[[i, *parts]] = 0
        # Until it is tied, a part may explain little by itself, as one of five in a sum does.
        if gains[best := int(gains.argmax())] <= (1 - _ADDS if rest[i, i] < _TIED * whole else 0.04) * rest[i, i]:
            break
        rest, parts = rest - np.outer(rest[best], rest[best]) / rest[best, best], [*parts, best]
    return rest[i, i] / whole, parts


def _written(names: list[str], weights: Array, is_log: bool) -> str:
    words = names[0]
    for name, weight in zip(names[1:], weights[1:], strict=True):
        size = f"{abs(weight):g}" * bool(abs(weight) != 1)
        if is_log:
            words += f" {'×' if weight > 0 else '/'} {name}{size and '^'}{size}"
        else:
            words += f" {'+' if weight > 0 else '−'} {size}{size and ' '}{name}"
    return words
