import json
import sys
from importlib.util import find_spec
from itertools import starmap

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import i0

from sre_core import InputError, signature_gram
from sre_core.kernels.blocks import landmark_gram
from sre_core.kernels.lanes import WIDTH
from sre_core.kernels.mmd import SquaredMMD
from sre_core.kernels.signature import SignatureKernel
from sre_core.kernels.solver import STRIP
from support import ROOT

CASES = json.loads((ROOT / "tests/data/sigkernel_values.json").read_text())
SIZES = st.sampled_from([1, 2, WIDTH - 1, WIDTH, WIDTH + 1, 2 * WIDTH + 1])
LENGTHS = st.sampled_from([1, 2, 3, 7, STRIP, STRIP + 1, STRIP + 2])


def walks(seed, n, length, channels):
    return np.random.default_rng(seed).normal(size=(n, length, channels)).cumsum(axis=1) / np.sqrt(length)


def static(x, y, bandwidth):
    return np.exp(-((x[:, None, :, None] - y[None, :, None]) ** 2).sum(axis=-1) / bandwidth)


def plain(x, y, bandwidth, order, lift="increment", gain=1.0):
    kappa = static(x, y, bandwidth)
    g = np.diff(np.diff(kappa, axis=2), axis=3) if lift == "increment" else kappa / (x.shape[1] * y.shape[1])
    g = gain * g.repeat(2**order, axis=2).repeat(2**order, axis=3) / 4**order
    grid = np.ones((len(x), len(y), g.shape[2] + 1, g.shape[3] + 1))
    for i, j in np.ndindex(g.shape[2:]):
        h = g[..., i, j]
        grid[..., i + 1, j + 1] = (grid[..., i + 1, j] + grid[..., i, j + 1]) * (1 + h / 2 + h**2 / 12) - grid[
            ..., i, j
        ] * (1 - h**2 / 12)
    return grid[..., -1, -1]


@pytest.mark.parametrize("case", CASES)
def test_matches_the_values_of_sigkernel(case):
    gram = signature_gram(case["x"], case["y"], case["bandwidth"], case["dyadic_order"])
    np.testing.assert_allclose(gram, case["gram"], rtol=1e-9)


def test_converges_to_the_bessel_function_for_one_segment():
    x = np.array([[[0.0], [1.0]]])
    exact = i0(2 * np.sqrt(2 - 2 * np.exp(-1)))
    errors = np.array([abs(signature_gram(x, dyadic_order=order)[0, 0] - exact) for order in range(3, 9)])
    assert (errors[1:] < errors[:-1] / 3).all()
    assert errors[-1] < 1e-5


def test_constant_series_have_closed_forms():
    x = np.full((3, 40, 2), 7.0)
    np.testing.assert_allclose(signature_gram(x, walks(0, 2, 9, 2)), 1, rtol=1e-12)
    np.testing.assert_allclose(
        signature_gram(x, lift="integral", gain=3, dyadic_order=3), i0(2 * np.sqrt(3)), rtol=1e-5
    )


@settings(max_examples=40)
@given(
    SIZES,
    SIZES,
    LENGTHS,
    LENGTHS,
    st.integers(1, 3),
    st.integers(0, 2),
    st.sampled_from(["increment", "integral"]),
    st.integers(1, 3),
)
def test_equals_the_plain_grid(n, m, nx, ny, channels, order, lift, threads):
    x, y = walks(1, n, nx, channels), walks(2, m, ny, channels)
    fast = signature_gram(x, y, 0.7, order, threads, lift=lift, gain=0.8)
    np.testing.assert_allclose(fast, plain(x, y, 0.7, order, lift, 0.8), rtol=1e-9, atol=1e-11)


@given(SIZES, LENGTHS, st.integers(1, 3), st.integers(5, 40), st.sampled_from(["increment", "integral"]))
def test_symmetric_diagonal_and_blocks_agree_with_the_whole(n, length, threads, block, lift):
    x, kernel = walks(3, n, length, 2), SignatureKernel(lift, [(0.5, 1), (2, 1), (2, 0.3)], 1)
    whole = np.stack([signature_gram(x, x, width, lift=lift, gain=gain) for width, gain in kernel.settings])
    symmetric = kernel(x, None, threads)
    assert (symmetric == symmetric.transpose(0, 2, 1)).all()
    np.testing.assert_allclose(symmetric, whole, rtol=1e-10)
    np.testing.assert_allclose(kernel.diagonal(x), np.diagonal(whole, axis1=1, axis2=2), rtol=1e-10)
    for landmarks in {n, (n + 1) // 2}:
        np.testing.assert_allclose(
            landmark_gram(kernel, x, landmarks, starmap, block), whole[:, :, :landmarks], rtol=1e-10
        )


def test_each_symmetric_block_is_computed_once_from_its_own_paths():
    sizes = []

    def mapper(kernel, arguments):
        for x, y in arguments:
            sizes.append((len(x), y is not None and len(y)))
            yield kernel(x, y)

    landmark_gram(SignatureKernel("increment", [(1, 1)]), walks(0, 30, 4, 1), 30, mapper, block=10)
    assert sorted(sizes) == [(10, False)] * 3 + [(10, 10)] * 3


def test_distant_points_do_not_break_the_exponential():
    x = walks(0, 3, 5, 1) * [[[1.0]], [[1e4]], [[1e140]]]
    np.testing.assert_allclose(signature_gram(x), plain(x, x, 1, 1), rtol=1e-9)


def test_mmd_equals_its_definition():
    x, y = walks(0, 3, 40, 2), walks(1, 4, 9, 2)

    def within(z):
        return np.array([k[~np.eye(len(k), dtype=bool)].mean() for k in np.einsum("iijk->ijk", static(z, z, 2))])

    expected = within(x)[:, None] + within(y) - 2 * static(x, y, 2).mean(axis=(2, 3))
    np.testing.assert_allclose(SquaredMMD(2)(x, y)[0], expected, atol=1e-12)


def test_overflow_is_an_error():
    with pytest.raises(InputError, match="overflowed"):
        signature_gram(np.random.default_rng(0).normal(size=(1, 1500, 3)), bandwidth=1e-3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"y": np.zeros((1, 3, 2))}, "channels"),
        ({"y": np.full((1, 3, 1), np.nan)}, "NaN"),
        ({"y": np.zeros(3)}, "shape"),
        ({"bandwidth": 0}, "bandwidth"),
        ({"dyadic_order": 1.5}, "dyadic_order"),
        ({"threads": 0}, "threads"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises(InputError, match=message):
        signature_gram(np.zeros((1, 3, 1)), **options)


def test_an_absent_backend_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "sigkernel", None)
    with pytest.raises(InputError, match="pip install"):
        signature_gram(walks(0, 2, 4, 1), backend="sigkernel")


@pytest.mark.skipif(not find_spec("sigkernel"), reason="sigkernel is not on PyPI")
def test_the_sigkernel_backend_agrees():
    x, y = walks(0, 20, 12, 2), walks(1, 3, 9, 2)
    for other in (y, None):
        np.testing.assert_allclose(
            signature_gram(x, other, 0.6, backend="sigkernel"), signature_gram(x, other, 0.6), rtol=1e-9
        )


@settings(max_examples=25)
@given(SIZES, LENGTHS, LENGTHS, st.integers(1, 3), st.sampled_from(["increment", "integral"]))
def test_single_precision_equals_the_plain_grid(n, first, second, channels, lift):
    x, y = walks(0, 3, first, channels), walks(1, n, second, channels)
    found = SignatureKernel(lift, [(0.5, 1), (4, 2)], single=True)(x, y)
    np.testing.assert_allclose(found, [plain(x, y, 0.5, 0, lift), plain(x, y, 4, 0, lift, 2)], rtol=1e-5, atol=1e-5)


def test_single_precision_fills_a_symmetric_matrix_and_survives_huge_values():
    x, kernel = walks(0, 4 * WIDTH + 1, 9, 2), SignatureKernel("integral", [(1, 3)], single=True)
    x[0, 4] = 1e100
    np.testing.assert_allclose(kernel(x)[0], plain(x, x, 1, 0, "integral", 3), rtol=1e-5)
