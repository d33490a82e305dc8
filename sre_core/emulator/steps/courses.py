"""The mean path that a step's past does not explain, such as a season or a forcing: Σ_j c_j(z)·u_j[t].

The courses u_j are features like any other, and the c_j their coefficients. Here the u_j are learnt.
"""

import numpy as np
from scipy.fft import dct, idct
from scipy.ndimage import uniform_filter1d

from sre_core.arrays import Array

_MOST = 6
_EVIDENCE = 8.0
"""The nats that a new course must gain."""
_WIDTHS = (5, 21, 85, 100_000)


def denoised(known: Array, parts: Array) -> tuple[Array, float]:
    """The posterior mean of a path, and the log evidence that there is one; seen as `known` + Σ the runs' parts.

    By Wiener's filter, over frequencies or over times, whichever has the more evidence: a season is a few of the one,
    and a shifted break a few of the other. The parts show their own noise, which should have a variance of about 1.
    """
    found = []
    for forth, back in ((dct, idct), (lambda x, norm: x,) * 2):
        own = forth(parts, norm="ortho")
        sd = np.sqrt(np.maximum(len(own) * own.var(axis=0), 1))
        path, evidence = _shrunk((forth(known, norm="ortho") + own.sum(axis=0)) / sd)
        found.append((back(path * sd, norm="ortho"), evidence))
    return max(found, key=lambda pair: pair[1])


def _shrunk(x: Array) -> tuple[Array, float]:
    """The signal's variance is what the squares show clearly, alone or with their neighbours."""
    squares, bar = x * x, 2 * np.log(len(x) + 5) + 2
    variance, cost = np.zeros_like(x), 0.0
    # Each width accounts for what the narrower ones have left.
    for width in (1, *_WIDTHS):
        width = min(width, len(x))
        left = np.where(variance > 0, np.minimum(squares, bar), squares)
        mean = np.full_like(x, left.mean()) if width == len(x) else uniform_filter1d(left, width)
        room = 2 * np.log(len(x) / width + 1) + 5
        found = (mean > 1 + np.sqrt(2 * room / width) + room / width) & (variance == 0)
        variance, cost = np.where(found, mean - 1, variance), cost + found.sum() / width * room / 2
        if width == len(x):
            break
    kept = variance / (1 + variance)
    return kept * x, float((squares * kept - np.log1p(variance)).sum() / 2 - cost)


def refined(courses: Array, loadings: Array, pulls: Array, information: Array) -> Array:
    """Courses (r, steps) after a step of scoring, given each run's c (n, r), and ∂ log p / ∂ mean at each step.

    `information` (n,) is each run's mean square of those.
    """
    values, vectors = np.linalg.eigh((loadings.T * information) @ loadings)
    keep = values > 1e-9 * values.max(initial=0) + 1e-12
    root, vectors = np.sqrt(values[keep])[:, None], vectors[:, keep]
    # In these combinations the noise is white, and independent.
    now, weights = root * (vectors.T @ courses), (loadings @ vectors).T / root
    pulls = pulls - pulls.mean(axis=1, keepdims=True)
    found = [denoised(known, own[:, None] * pulls)[0] for known, own in zip(now, weights, strict=True)]
    change = (np.reshape(found, now.shape) - now) / root
    return courses + vectors @ change


def another(loadings: Array, psi: Array, pulls: Array, information: Array) -> tuple[Array, Array] | None:
    """A new course with an sd of 1, and the weights on ψ of its c; if the pulls show one."""
    root = np.sqrt(information)[:, None]
    white, known = (pulls - pulls.mean(axis=1, keepdims=True)) / (root + 1e-150), np.linalg.qr(root * loadings).Q
    design = root * psi - known @ (known.T @ (root * psi))
    left, values, right = np.linalg.svd(design, full_matrices=False)
    keep = values > 0.03 * np.linalg.norm(root)
    if not keep.any() or loadings.shape[1] == _MOST:
        return None
    # The one function that shows most; or the combination, whose noise is larger for having been picked.
    seen, sizes = left[:, keep].T @ white, np.linalg.norm(design, axis=0)
    shown = np.linalg.norm(design.T @ white, axis=1) / (sizes + 0.1 * np.linalg.norm(root * psi, axis=0))
    options = [(np.eye(len(shown))[k], 1.0) for k in {0, int(shown.argmax())}]
    best = np.linalg.eigh(seen @ seen.T)[1][:, -1] / values[keep] @ right[keep]
    options.append((best, 1 + np.sqrt(keep.sum() / pulls.shape[1])))
    found, most = None, _EVIDENCE
    for weights, noise in options:
        if (size := np.linalg.norm(c := design @ weights)) > 0.1 * np.linalg.norm(root * psi @ weights):
            course, evidence = denoised(0 * white[0], c[:, None] * white / size / noise)
            if (evidence := evidence - (noise > 1) * keep.sum()) > most:
                unit = np.sqrt(np.mean(course**2))
                found, most = (course / unit, weights * unit * noise / size), evidence
    return found
