"""A draft's courses: steps of scoring for them, and new ones. The work is on its errors, which are white."""

from dataclasses import replace

import numpy as np

from sre_core.arrays import Array
from sre_core.emulator.steps import courses
from sre_core.emulator.steps.draft import VIEWS, Draft
from sre_core.emulator.steps.part import Kind
from sre_core.emulator.steps.terms import plain


def moved(draft: Draft, grow: bool) -> Draft:
    """After a step for the courses; and if it may `grow`, with another wherever the scores show one."""
    found, size = draft, sum(paths.size for paths in draft.courses)
    if size:
        found = replace(draft, courses=refined(draft, draft.shares))
        # Shrinking them costs some fit.
        found = found if found.objective > draft.objective - 0.1 * size - 5 else draft
    for c in range(len(draft.courses) * grow):
        if new := courses.another(
            _loadings(draft, c), draft.examples.dictionary.linear, *_pulls(draft, c, draft.shares)
        ):
            paths = np.r_[found.courses[c], _filtered(draft, c, new[0][None], back=True)]
            weights = np.pad(new[1], (0, draft.coefficients.weights.shape[1] - len(new[1])))[None]
            found = replace(found, courses=(*found.courses[:c], paths, *found.courses[c + 1 :]))
            found = found.added(c, Kind.MEAN, plain(draft.features[c].shape[2]), weights=weights)
    return found


def refined(draft: Draft, shares: Array) -> tuple[Array, ...]:
    def one(c: int, paths: Array) -> Array:
        found = courses.refined(_filtered(draft, c, paths), _loadings(draft, c), *_pulls(draft, c, shares))
        return _filtered(draft, c, found, back=True)

    return tuple(one(c, paths) if len(paths) else paths for c, paths in enumerate(draft.courses))


def _loadings(draft: Draft, channel: int) -> Array:
    """c (n, r), which is 0 for a course that has been pruned."""
    wanted = plain(*draft.examples.features[channel].shape[2] + VIEWS * np.arange(len(draft.courses[channel])))
    rows = draft.form.rows(Kind.MEAN, channel)
    return draft.beta[:, rows, 0] @ (draft.form.terms[rows, None] == wanted).all(axis=(2, 3))


def _filtered(draft: Draft, channel: int, paths: Array, back: bool = False) -> Array:
    """A typical run's way from departures to errors, or back."""
    from scipy.signal import lfilter

    beta = draft.typical[None, draft.form.spans[channel], None]
    echo, first, second = (x.item() for x in draft.form.parts[channel].memory(beta))
    sides = [1, -np.clip(echo, -0.95, 0.95)], [1, first, second]
    return lfilter(*(sides[::-1] if back else sides), paths)


def _pulls(draft: Draft, channel: int, shares: Array) -> tuple[Array, Array]:
    """On the mean at all steps, and each run's mean square of them."""
    pulls, own = np.zeros((len(shares), draft.courses[channel].shape[1])), draft.pulls(channel, Kind.MEAN)
    np.put_along_axis(pulls, draft.examples.times, own - own.mean(axis=1, keepdims=True), 1)
    return pulls * shares[:, None], (pulls**2).mean(axis=1) * shares
