"""The prior: a map from a standard normal vector z to named parameters, and back."""

import ast
import inspect
import math
import re
from collections.abc import Collection, Mapping
from graphlib import CycleError, TopologicalSorter
from typing import Any, TypeAlias

import numpy as np
from scipy import special, stats

from sre_core import limits
from sre_core.arrays import Array
from sre_core.errors import InputError
from sre_core.priors import families
from sre_core.priors.adapters import Listed, adapted, is_discrete, is_distribution

Value: TypeAlias = bool | int | float | str

_TAIL = 8.0
# A value exactly on a bound has no finite z. Put it in the tail, but not so far out as to dominate a fit.
_BOUND = 3.0
_SLACK = 1e-12
"""A value this near a bound, relative to its size, lies on it."""


class Prior:
    """Named one-dimensional distributions from `scipy.stats`, continuous or discrete.

    A parameter that depends on others is a function of them, by name, that returns a distribution. It is
    called with arrays. The triangle with corners (−2, 1), (0, −1) and (2, 1) is::

        Prior({"a": lambda b: uniform(-1 - b, 2 + 2 * b), "b": triang(1, loc=-1, scale=2)})

    A number, string or boolean is a fixed value: the simulator gets it, but it is not among the `names`.
    A study file's table, such as {"dist": "uniform", "low": 0, "high": 1}, stands for its distribution.

    θ_i = F_i⁻¹(Φ(z_i) | parents), so no z lies outside the support (Rosenblatt, 1952).
    """

    def __init__(self, distributions: Mapping[str, Any]) -> None:
        entries = {name: _entry(name, entry) for name, entry in distributions.items()}
        self.fixed: dict[str, Value] = {name: entry for name, entry in entries.items() if isinstance(entry, Value)}
        self.distributions = {name: entry for name, entry in entries.items() if name not in self.fixed}
        self.names = tuple(self.distributions)
        for name, value in self.fixed.items():
            _refuse_formula(name, value, self.names)
        if not 1 <= len(self.names) <= limits.PARAMETERS:
            raise InputError(
                f"A prior needs 1 to {limits.PARAMETERS} parameters with a distribution (a table with `dist`, "
                f"or one from scipy.stats), not {len(self.names)}."
            )
        self._parents = {name: self._parents_of(name) for name in self.names}
        try:
            order = TopologicalSorter(self._parents).static_order()
            self._order = [self.names.index(name) for name in order if name not in self.fixed]
        except CycleError as error:
            raise InputError(f"The prior's parameters depend on each other in a circle: {error.args[1]}.") from None
        with np.errstate(all="ignore"):
            probe = self.from_normal(np.outer([-2.0, 0.0, 2.0], np.ones(len(self))))
        for i in self._order:
            if not np.isfinite(probe[:, i]).all():
                raise InputError(f"The prior of {self.names[i]} gives no finite values; check its arguments.")
        self.bounded = tuple(bool(np.isfinite(self._given(i, probe).support()).all()) for i in range(len(self)))
        self.discrete = tuple(is_discrete(self._given(i, probe)) for i in range(len(self)))
        self.whole = tuple(
            discrete and not isinstance(self._given(i, probe), Listed) and not (probe[:, i] % 1).any()
            for i, discrete in enumerate(self.discrete)
        )

    def __len__(self) -> int:
        return len(self.names)

    def sample(self, n: int, rng: np.random.Generator | int | None = None) -> Array:
        """n draws, as (n, d)."""
        return self.from_normal(np.random.default_rng(rng).standard_normal((n, len(self))))

    def from_normal(self, z: Array) -> Array:
        """Parameters (n, d) for standard normal vectors (n, d)."""
        return self._from_normal(z, self._order)

    def some(self, z: Array, names: Collection[object]) -> dict[str, Any]:
        """`named` of `from_normal`, for those of these that are parameters. The others' quantiles may be costly."""
        needed = set(names)
        for i in reversed(self._order):
            needed.update(self._parents[self.names[i]] if self.names[i] in needed else ())
        values = self.named(self._from_normal(z, [i for i in self._order if self.names[i] in needed]))
        return {name: value for name, value in values.items() if name in names}

    def _from_normal(self, z: Array, order: list[int]) -> Array:
        z, theta = np.clip(z, -_TAIL, _TAIL), np.zeros(z.shape)
        for i in order:
            distribution, tail = self._given(i, theta), special.ndtr(-np.abs(z[:, i]))
            # Each half from its own tail, since 1 − Φ(z) rounds to nothing.
            theta[:, i] = np.where(z[:, i] < 0, distribution.ppf(tail), distribution.isf(tail))
        return theta

    def to_normal(self, theta: Array, rng: np.random.Generator) -> Array:
        """The inverse of `from_normal`. A discrete value gets a random point of its cell."""
        z = np.empty(theta.shape)
        for i in self._order:
            distribution, values = self._given(i, theta), theta[:, i]
            if not (inside := self._inside(i, theta)).all():
                raise InputError(f"{self.names[i]} = {values[~inside][0]:g} lies outside its prior; widen the prior.")
            below, above = distribution.cdf(values), distribution.sf(values)
            if self.discrete[i]:
                cut = rng.uniform(size=len(values)) * distribution.pmf(values)
                below, above = below - cut, above + cut
            found = np.where(below < above, special.ndtri(below), -special.ndtri(above))
            # Far in a tail z is infinite too, but only by underflow.
            z[:, i] = np.where(np.isinf(found) & _on_bound(distribution, values), _BOUND * np.sign(found), found)
        return np.clip(np.nan_to_num(z), -_TAIL, _TAIL)

    def reaches(self, theta: Array) -> Array:
        """Which rows have a z of their own: those in the support, but not so far in a tail that z is cut off."""
        inside = self.contains(theta)
        inside[inside] = (np.abs(self.to_normal(theta[inside], np.random.default_rng(0))) < _TAIL).all(axis=1)
        return inside

    def log_density(self, theta: Array) -> Array:
        """log p(θ) for each row, with masses for discrete parameters; −∞ outside the support."""
        with np.errstate(all="ignore"):
            terms = [
                getattr(self._given(i, theta), "logpmf" if whole else "logpdf")(theta[:, i])
                for i, whole in enumerate(self.discrete)
            ]
            return np.where(self.contains(theta), np.sum(terms, axis=0), -np.inf)

    def quantiles(self) -> dict[str, list[float]]:
        """Each parameter at fixed points of z. They identify a prior, however it was written."""
        z = 3 * np.sin(np.arange(1.0, 1 + 25 * len(self))).reshape(len(self), 25).T
        return dict(zip(self.names, self.from_normal(z).T.tolist(), strict=True))

    def contains(self, theta: Array) -> Array:
        """Which rows lie in the support, bounds included."""
        return np.all([self._inside(i, theta) for i in range(len(self))], axis=0)

    def _inside(self, i: int, theta: Array) -> Array:
        distribution, values = self._given(i, theta), theta[:, i]
        if self.discrete[i]:
            return distribution.pmf(values) > 0
        (low, high), slack = distribution.support(), _SLACK * np.abs(values)
        return np.isfinite(values) & (values >= low - slack) & (values <= high + slack)

    def as_dict(self, values: Array) -> dict[str, Any]:
        """One parameter vector as a simulator receives it, with the fixed values; whole numbers are ints."""
        drawn = zip(self.names, values, self.whole, strict=True)
        return {name: int(value) if whole else float(value) for name, value, whole in drawn} | self.fixed

    def named(self, theta: Array) -> dict[str, Any]:
        """A column of (n, d) for each parameter, and the fixed values."""
        columns = zip(self.names, theta.T, self.whole, strict=True)
        return {name: column.astype(int) if whole else column for name, column, whole in columns} | self.fixed

    def describe(self) -> dict[str, Any] | None:
        """The prior as JSON, or None if it holds code: a function, or a distribution that scipy does not name."""
        described: dict[str, Any] = {}
        for name, frozen in self.distributions.items():
            family = str(getattr(getattr(frozen, "dist", None), "name", None))
            if not hasattr(stats, family) or type(getattr(stats, family)) is not type(frozen.dist):
                return None
            # As text, because JSON has no infinity.
            keywords = {key: repr(float(value)) for key, value in frozen.kwds.items()}
            described[name] = {"scipy": family, "args": [repr(float(a)) for a in frozen.args], "kwds": keywords}
        return described | self.fixed

    @classmethod
    def from_description(cls, described: Mapping[str, Any]) -> "Prior":
        """The inverse of `describe`. A study file's tables and values may stand among the entries."""

        def frozen(scipy: str, args: list[str], kwds: dict[str, str]) -> Any:
            return getattr(stats, scipy)(*map(float, args), **{key: float(value) for key, value in kwds.items()})

        return cls({name: frozen(**e) if isinstance(e, dict) and "scipy" in e else e for name, e in described.items()})

    def _parents_of(self, name: str) -> tuple[str, ...]:
        entry = self.distributions[name]
        if is_distribution(entry):
            return ()
        parents = tuple(inspect.signature(entry).parameters)
        if unknown := [parent for parent in parents if parent not in (*self.names, *self.fixed)]:
            raise InputError(f"The prior of {name} depends on {unknown[0]}, which is not a parameter.")
        return parents

    def _given(self, i: int, theta: Array) -> Any:
        entry = self.distributions[self.names[i]]
        if is_distribution(entry):
            return adapted(entry)
        known = {**dict(zip(self.names, theta.T, strict=True)), **self.fixed}
        return adapted(entry(**{parent: known[parent] for parent in self._parents[self.names[i]]}))


def _entry(name: str, entry: Any) -> Any:
    """A distribution, a function that gives one, or a fixed value."""
    entry = entry.item() if isinstance(entry, np.generic) else entry
    try:
        if isinstance(entry, Mapping):
            return families.distribution(entry)
        if isinstance(entry, float) and not math.isfinite(entry):
            raise ValueError(f"a fixed number must be finite, not {entry}")
        # Taken as text, it would reach the simulator as a fixed value, and never be inferred.
        if isinstance(entry, str) and re.fullmatch(rf"(?i)\s*({'|'.join(families.FAMILIES)})\s*\(.*\)\s*", entry):
            raise ValueError(f"{entry!r} is text; write a distribution as {families.EXAMPLE}")
        if not (isinstance(entry, Value) or is_distribution(entry) or callable(entry)):
            raise ValueError(
                f"must be {families.EXAMPLE}, a scipy.stats distribution, or a fixed number, string or boolean"
            )
    except (ValueError, OverflowError) as error:
        raise InputError(f"{name}: {error}.") from None
    return entry


def _refuse_formula(name: str, value: Value, parameters: tuple[str, ...]) -> None:
    """Text that relates parameters would reach the simulator as it stands, and constrain nothing."""
    try:
        tree = ast.parse(
            re.sub(r"(?<![<>=!])=(?!=)", "==", str(value).strip().replace("≤", "<=").replace("≥", ">=")).replace(
                "&&", "&"
            )
        )
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return
    nodes = list(ast.walk(tree))
    names = {node.id for node in nodes if isinstance(node, ast.Name)}
    compares = any(isinstance(node, ast.Compare) for node in nodes)
    # "rate-limited" is a word, and "data/rate" a path, but "1 - rate" is a sum.
    computes = any(isinstance(node, ast.BinOp) for node in nodes) and names <= {*parameters, "exp", "log", "sqrt"}
    if names & set(parameters) and (compares or computes):
        raise InputError(
            f"{name} = {value!r:.80} is text, which the simulator would get as it stands: the prior does not work it "
            "out. Make one parameter's distribution depend on the other, with a `Prior` in Python "
            '(python = "model.py:prior"); or give the prior a difference or a ratio, and let the simulator do the rest.'
        )


def changed_parameters(old: Mapping[str, list[float]], new: Mapping[str, list[float]]) -> list[str]:
    """Those whose `quantiles` differ by more than two platforms' rounding would."""
    return [name for name in old if not np.allclose(old[name], new[name], rtol=1e-6, atol=0)]


def _on_bound(distribution: Any, values: Array) -> Array:
    (low, high), slack = distribution.support(), _SLACK * np.abs(values)
    return (values <= low + slack) | (values >= high - slack)


def log_normal(z: Array) -> Array:
    """The prior's log density in z, which is the same for every prior."""
    return -0.5 * (z**2).sum(axis=-1) - 0.5 * z.shape[-1] * np.log(2 * np.pi)


def unlike_prior(z: Array) -> Array:
    """Per parameter, whether these points are clearly not draws from the prior (Kolmogorov–Smirnov, 0.1% in all)."""
    return stats.kstest(z, "norm", axis=0).pvalue < 1e-3 / z.shape[1]
