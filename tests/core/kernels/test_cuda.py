"""The CUDA backend against the CPU solver. A test that takes `device` runs on the host, and on any GPU."""

import ctypes
import locale
import os
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache
from importlib.metadata import files
from importlib.util import module_from_spec, spec_from_file_location
from itertools import product, starmap
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from sre_core import Estimator, InputError, Prior, Result, fit, limits, signature_gram
from sre_core.estimators.methods import METHODS
from sre_core.estimators.training import Options
from sre_core.kernels import cuda_backend, solver
from sre_core.kernels.blocks import landmark_gram
from sre_core.kernels.signature import MAX_DYADIC_ORDER, SignatureKernel
from sre_core.kernels.wavefront import THREADS, Variant, Wavefront, tiles
from sre_core.study.schema import ClusterSection
from sre_tasks.cluster import Cluster
from support import dask_cluster, dask_worker, program

HOST = Path(__file__).with_name("host")
SETTINGS = [(0.7, 0.8), (2, 1), (2, 0.3), (0.4, 0.5), (5, 2)]
CUDA = Options(backend="cuda")


@cache
def host_cupy():
    program("g++")
    spec = spec_from_file_location("cupy", HOST / "cupy.py")
    spec.loader.exec_module(module := module_from_spec(spec))
    return module


def forget_the_device():
    cuda_backend._workspace.cache_clear()
    cuda_backend._checked_kernel.cache_clear()


@pytest.fixture(autouse=True)
def first_use():
    yield
    forget_the_device()


@pytest.fixture
def host(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", host_cupy())
    return host_cupy()


@pytest.fixture
def gpu():
    cupy = pytest.importorskip("cupy", reason="no GPU")
    if not cupy.is_available():
        pytest.skip("no GPU")
    return cupy


@pytest.fixture(params=["host", "gpu"])
def device(request):
    return request.getfixturevalue(request.param)


def walks(seed, n, length, channels):
    return np.random.default_rng(seed).normal(size=(n, length, channels)).cumsum(axis=1) / np.sqrt(length * channels)


def assert_agrees(lift, settings, order, x, y, rtol=1e-9):
    found, expected = (SignatureKernel(lift, SETTINGS[:settings], order, name)(x, y, 2) for name in ("cuda", "numba"))
    np.testing.assert_allclose(found, expected, rtol=rtol, strict=True)
    return found


@pytest.mark.parametrize(
    ("lift", "settings", "order", "channels"),
    [
        ("increment", 5, 0, 2),
        ("increment", 3, 1, 2),
        ("increment", 1, 2, 9),
        ("increment", 1, 5, 1),
        ("integral", 4, 0, 3 * limits.CHANNELS + 1),
        ("integral", 2, 1, 8),
        ("integral", 1, 4, 3),
        ("mean", 3, 1, 2),
    ],
)
def test_equals_the_cpu_solver(device, lift, settings, order, channels):
    for nx, ny in [(1, 4), (4, 1), (2, 2), (5, 3), (8, 13), (27, 7)]:
        assert_agrees(lift, settings, order, walks(0, 7, nx, channels), walks(1, 5, ny, channels))
    symmetric = assert_agrees(lift, settings, order, walks(2, 9, 11, channels), None)
    np.testing.assert_array_equal(symmetric, symmetric.transpose(0, 2, 1))


@pytest.mark.parametrize(("lift", "settings", "order"), [("increment", 2, 1), ("mean", 3, 0)])
def test_a_long_series_is_solved_in_bands(device, lift, settings, order):
    assert len(Wavefront.of(Variant.of(solver.INCREMENT, 2**order, settings, 2), 4099, 6).bands) == 3
    assert_agrees(lift, settings, order, walks(0, 2, 4099, 2), walks(1, 2, 6, 2))


def test_little_memory_changes_no_value(device, monkeypatch):
    kernel = SignatureKernel("increment", SETTINGS[:2], 1, "cuda")
    cases = [(walks(0, 45, 4, 2), None), (walks(1, 45, 4, 2), walks(2, 37, 3, 2))]
    whole = list(starmap(kernel, cases))
    monkeypatch.setattr(cuda_backend, "ROOM", 1000)
    forget_the_device()
    for (x, y), expected in zip(cases, whole, strict=True):
        np.testing.assert_array_equal(kernel(x, y), expected)
    with pytest.raises(InputError, match="300 points and 2 channels are too large"):
        kernel(walks(0, 1, 300, 2))


def test_paths_that_would_fill_the_buffer_leave_room_for_the_settings(device, monkeypatch):
    monkeypatch.setattr(cuda_backend, "ROOM", 2 * (2 * 10 * 20 * 2 + 2))  # Ten series a side, and half of the settings.
    assert_agrees("increment", 2, 1, walks(0, 10, 20, 2), walks(1, 10, 20, 2))


def test_a_call_allocates_little_beyond_its_result(device):
    kernel, x = SignatureKernel("increment", SETTINGS[:2], 1, "cuda"), walks(0, 150, 3, 2)
    for paths in [(x, x), (walks(1, 50, 400, 2), x[:1])]:
        kernel(x[:1])
        tracemalloc.start()
        try:
            gram, (_, peak) = kernel(*paths), tracemalloc.get_traced_memory()
        finally:
            tracemalloc.stop()
        assert peak < gram.nbytes + 100_000  # A second copy of the result, or of the long paths, is three times that.


@pytest.mark.parametrize("order", [0, 1, 3, MAX_DYADIC_ORDER])
def test_tiles_at_the_limits_cover_the_matrix_and_fit_the_room(order):
    for length, channels, symmetric in product([2, 1500, limits.TIME_POINTS], [1, 3 * limits.CHANNELS + 1], [0, 1]):
        variant, n = Variant.of(solver.INTEGRAL, 2**order, 7, channels), 70
        front, covered = Wavefront.of(variant, length, length), np.zeros((n, n), int)
        assert front.team <= THREADS
        for tile in tiles(variant, front.edge, *[(n, length, channels)] * 2, symmetric, cuda_backend.ROOM):
            covered[tile] += 1
            height, width = covered[tile].shape
            assert 2 * variant.settings + (height + width) * length * channels <= cuda_backend.ROOM // 2
            assert height * width * (variant.settings + front.edge) <= cuda_backend.ROOM // 2
        assert (covered[np.triu_indices(n) if symmetric else ...] == 1).all()


def test_signature_gram_takes_odd_input(device):
    far = walks(0, 3, 5, 2) * [[[1.0]], [[1e4]], [[1e140]]]
    for x in (far, np.asfortranarray(far)[::-1], walks(0, 3, 5, 2).astype(np.float32), far[:0]):
        np.testing.assert_allclose(signature_gram(x, backend="cuda"), signature_gram(x), rtol=1e-9, strict=True)
    with pytest.raises(InputError, match="overflowed"):
        signature_gram(walks(0, 1, 20, 2), gain=1e100, backend="cuda")


def test_threads_share_the_device(device):
    x = walks(0, 24, 9, 2)
    with ThreadPoolExecutor(4) as pool:
        found = landmark_gram(
            SignatureKernel("increment", [(1, 1)], 1, "cuda"),
            x,
            24,
            lambda kernel, blocks: pool.map(lambda block: kernel(*block), blocks),
            block=4,
        )
    np.testing.assert_allclose(found[0], signature_gram(x), rtol=1e-9)


@pytest.mark.parametrize(
    ("right", "wrong"),
    [("gain * gain / 12", "gain * gain / 13"), ("rank == 0 && first > 0", "false"), ("        __syncthreads();", "")],
)
def test_the_first_use_catches_a_wrong_kernel(host, monkeypatch, right, wrong):
    source = Variant.source
    monkeypatch.setattr(Variant, "source", lambda variant: source(variant).replace(right, wrong))
    with pytest.raises(InputError, match="differ from the CPU's"):
        signature_gram(np.zeros((1, 2, 1)), backend="cuda")


def test_an_absent_cupy_is_named_only_where_it_would_be_used(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    for name in ("signature", "signature-paper", "k2"):
        METHODS[name].require(CUDA)
        METHODS[name].require_device(Options())
        with pytest.raises(InputError, match=r"pip install 'signature-sre\[cuda\]'"):
            METHODS[name].require_device(CUDA)
    METHODS["gru-resnet"].require_device(CUDA)


@pytest.mark.parametrize(
    ("error", "message"), [(RuntimeError("no\ndevice"), "no device.*NVIDIA GPU"), (MemoryError(), "fewer workers")]
)
def test_a_failing_device_is_named(host, monkeypatch, error, message):
    def empty(*_):
        raise error

    monkeypatch.setattr(host, "empty", empty)
    with pytest.raises(InputError, match=message):
        signature_gram(np.zeros((1, 2, 1)), backend="cuda")


@pytest.fixture
def gpu_blocks(monkeypatch):
    """Every Gram block that the GPU computes, paired with the CPU's."""
    call, pairs = SignatureKernel.__call__, []

    def both(kernel, *paths):
        found = call(kernel, *paths)
        if kernel.backend == "cuda":
            pairs.append((found.copy(), call(replace(kernel, backend="numba"), *paths)))
        return found

    monkeypatch.setattr(SignatureKernel, "__call__", both)
    return pairs


@pytest.mark.parametrize("method", ["signature", "signature-paper", "k2"])
def test_an_estimator_fitted_on_a_gpu_needs_none(device, gpu_blocks, method, monkeypatch, tmp_path):
    prior, rng = Prior({"a": stats.norm()}), np.random.default_rng(0)
    theta = prior.sample(30, rng)
    series = theta * np.linspace(0, 1, 6) + 0.3 * rng.standard_normal((30, 6))
    fitted = fit(prior, theta, series, method, backend="cuda")
    fitted.save(tmp_path / "estimator")
    assert gpu_blocks
    for pair in gpu_blocks:
        np.testing.assert_allclose(*pair, rtol=1e-9)

    monkeypatch.setitem(sys.modules, "cupy", None)
    forget_the_device()
    # The published methods search in float32, where rounding alone can lead a second fit to another optimum.
    expected = fit(prior, theta, series, method) if method == "signature" else fitted
    found = Estimator.load(tmp_path / "estimator")
    ratios = expected.log_ratio(series[0], theta)
    assert np.ptp(ratios) > 1
    np.testing.assert_allclose(found.log_ratio(series[0], theta), ratios, rtol=1e-2, atol=1e-2)
    assert found.posterior(series[0], draws=200).draws.a.mean() == pytest.approx(theta[0, 0], abs=0.7)


def test_a_study_spends_nothing_until_it_has_a_gpu(device, bench, run, monkeypatch):
    bench.settings(extra='backend = "cuda"')
    with monkeypatch.context() as patch, pytest.raises(InputError, match="CuPy does not load"):
        patch.setitem(sys.modules, "cupy", None)
        run()
    assert not bench.calls()
    run()
    assert Result.load(bench.out).draws.level.mean() == pytest.approx(bench.exact()[0][0], abs=0.2)
    assert cuda_backend._checked_kernel.cache_info().currsize > 1  # More than the check before the first run.


def test_workers_have_the_gpu_and_the_driver_has_none(device, monkeypatch, tmp_path):
    paths = [str(HOST)] * (device.__file__ == str(HOST / "cupy.py")) + sys.path
    monkeypatch.setitem(sys.modules, "cupy", None)
    x, kernel = walks(0, 20, 9, 2), SignatureKernel("increment", SETTINGS[:2], 1, "cuda")
    expected = SignatureKernel("increment", SETTINGS[:2], 1)(x)
    with (
        dask_cluster(tmp_path, workers=0) as address,
        dask_worker(address, tmp_path / "worker.log", env={**os.environ, "PYTHONPATH": os.pathsep.join(paths)}),
        Cluster(ClusterSection(scheduler=address)) as cluster,
    ):
        METHODS["signature"].require_device(CUDA, cluster.map)
        np.testing.assert_allclose(landmark_gram(kernel, x, 12, cluster.map, 8), expected[:, :, :12], rtol=1e-9)
    np.testing.assert_allclose(kernel.diagonal(x), np.diagonal(expected, axis1=1, axis2=2), rtol=1e-9)


def test_a_worker_with_no_gpu_is_named_although_the_driver_has_one(device, tmp_path):
    with (
        dask_cluster(tmp_path, workers=0) as address,
        dask_worker(address, tmp_path / "worker.log", env={**os.environ, "CUDA_VISIBLE_DEVICES": ""}),
        Cluster(ClusterSection(scheduler=address)) as cluster,
        pytest.raises(InputError, match="backend 'cuda' cannot run on"),
    ):
        METHODS["signature"].require_device(CUDA, cluster.map)


@pytest.mark.parametrize("lift", ["increment", "integral", "mean"])
def test_a_gpu_agrees_at_full_size(gpu, lift):
    assert_agrees(lift, 5, 0, walks(0, 300, 64, 6), None)
    assert_agrees(lift, 2, 1, walks(0, 3, limits.TIME_POINTS, 2), None, rtol=1e-7)
    assert_agrees(lift, 4, 0, *np.split(walks(0, 3, limits.TIME_POINTS, limits.CHANNELS + 1), [1]), rtol=1e-7)
    assert_agrees(lift, 1, MAX_DYADIC_ORDER, walks(0, 2, 6, 2), None, rtol=1e-7)
    assert_agrees(lift, 4, 0, walks(0, 3000, 3, 6), None)
    assert gpu.get_default_memory_pool().used_bytes() == 8 * cuda_backend.ROOM


@pytest.mark.skipif(sys.platform != "linux", reason="the test extra brings NVRTC only on Linux")
@pytest.mark.parametrize(
    "variant",
    [Variant.of(solver.INCREMENT, 32, 1, 2), Variant.of(solver.INTEGRAL, 1, 4, 50), Variant.of(solver.MEAN, 1, 1, 1)],
    ids=["increment", "integral", "mean"],
)
def test_the_source_compiles_as_cuda(variant):
    libraries = {path.name.split(".")[0]: path.locate() for path in files("nvidia-cuda-nvrtc-cu12")}
    # NVRTC opens its built-ins by name, and finds them only if they are loaded already.
    _, nvrtc = (ctypes.CDLL(str(libraries[name])) for name in ("libnvrtc-builtins", "libnvrtc"))
    handle, size = ctypes.c_void_p(), ctypes.c_size_t()
    assert nvrtc.nvrtcCreateProgram(ctypes.byref(handle), variant.source().encode(), b"sweep.cu", 0, None, None) == 0
    encoding = locale.getencoding()
    with cuda_backend._same_locale():
        status = nvrtc.nvrtcCompileProgram(handle, 1, (ctypes.c_char_p * 1)(b"--gpu-architecture=sm_80"))
    assert locale.getencoding() == encoding
    nvrtc.nvrtcGetProgramLogSize(handle, ctypes.byref(size))
    nvrtc.nvrtcGetProgramLog(handle, log := ctypes.create_string_buffer(size.value))
    nvrtc.nvrtcDestroyProgram(ctypes.byref(handle))
    assert (status, log.value.decode()) == (0, "")
