import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import pytest
from support import assert_same

import fp8ref as fp
from fp8ref.arithmetic import chains, exact, tiles
from fp8ref.codec.threads import THREADED_FROM, count_workers, run_tasks

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
X = np.random.default_rng(0).standard_normal((2048, THREADED_FROM // 2048), np.float32)
CODES = X.astype(ml_dtypes.float8_e4m3fn).view(np.uint8)
Q = fp.quantize(X, "mxfp4", workers=1)
CALLS = {
    "encode": lambda **w: fp.encode(X, "e4m3", **w),
    "broadcast": lambda **w: fp.add(CODES[:, :1], CODES[0], "e4m3", **w),
    "quantize": lambda **w: fp.quantize(X, "nvfp4", **w).codes,
    "fake_quantize": lambda **w: fp.fake_quantize(X, "e4m3", rounding="stochastic", rng=1, **w),
    "dequantize": lambda **w: fp.dequantize(Q, **w),
    "pack": lambda **w: fp.pack(Q.codes, "e2m1", **w),
    "unpack": lambda **w: fp.unpack(CODES[:1024], "e2m1", X.shape, **w),
    "pack_gguf": lambda **w: fp.pack_gguf(Q, **w),
    "unpack_gguf": lambda **w: fp.unpack_gguf(CODES[:, :1088], X.shape, **w).codes,
    "random_bits": lambda **w: fp.random_bits(1, X.size, **w),
    "matmul": lambda **w: fp.matmul(CODES[:64], CODES[:, :256], "e4m3", None, "h100_wgmma", **w),
}


@pytest.fixture(autouse=True)
def plain_environment(monkeypatch):
    for name in ("FP8REF_WORKERS", "OMP_NUM_THREADS"):
        monkeypatch.delenv(name, raising=False)


def run_python(script):
    return subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, timeout=120
    )


@pytest.mark.parametrize(
    ("own", "openmp", "count"),
    [("", "", CORES), ("5", "7", 5), ("", "7,2", 7), ("-1", "7", CORES), ("", "many", CORES)],
)
def test_the_environment_sets_the_default(own, openmp, count, monkeypatch):
    monkeypatch.setenv("FP8REF_WORKERS", own)
    monkeypatch.setenv("OMP_NUM_THREADS", openmp)
    assert [*map(count_workers, (None, 3, -1))] == [count, 3, CORES]


@pytest.mark.parametrize("text", ["0", "two", "1.5", "-2"])
def test_a_bad_variable_is_named(text, monkeypatch):
    monkeypatch.setenv("FP8REF_WORKERS", text)
    with pytest.raises(ValueError, match="FP8REF_WORKERS"):
        fp.encode(X, "e4m3")


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_every_function_takes_threads_and_keeps_its_bits(call, monkeypatch):
    started, start = [], threading.Thread.start
    monkeypatch.setattr(threading.Thread, "start", lambda self: (started.append(self), start(self)))
    monkeypatch.setenv("FP8REF_WORKERS", "3")
    alone = call(workers=1)
    assert not started
    assert_same(call(), alone)
    assert started
    assert not any(thread.is_alive() for thread in started)
    with pytest.raises(ValueError, match="workers must be at least 1"):
        call(workers=0)


@pytest.mark.parametrize("accumulator", ["exact", "fma_f16", "h100_scaled_mm", "ada_mma"])
@pytest.mark.parametrize("shapes", [((13, 150), (150, 9)), ((5, 2, 40), (5, 40, 3))])
def test_tiles_change_no_product(accumulator, shapes, monkeypatch):
    rng = np.random.default_rng(0)
    a, b = (fp.encode(rng.standard_normal(shape), "e5m2") for shape in shapes)
    a.flat[5], b.flat[7] = 0x7C, 0x7F
    wide = [rng.integers(0x7F80, size=shape) for shape in shapes]

    def products():
        yield fp.matmul(a, b, "e5m2", 0.5, accumulator, workers=3)
        if accumulator == "exact":
            yield fp.matmul(*wide, "bf16", workers=3)
            yield fp.unrounded_matmul(a, b, "e5m2").astype(float)

    expected = list(products())
    for name, value in {"_TASK": 600, "_ALIGNED_ROWS": 2, "_FMA_SUMS": 12}.items():
        monkeypatch.setattr(chains, name, value)
    for module, name in ((exact, "_TASK"), (tiles, "_BLAS_WORK"), (tiles, "_OBJECT_WORK")):
        monkeypatch.setattr(module, name, 500)
    for got, whole in zip(products(), expected, strict=True):
        assert_same(got, whole)


def test_calls_from_many_threads():
    with ThreadPoolExecutor(4) as pool:
        for codes in pool.map(lambda _: fp.encode(X, "e4m3", workers=2), range(8)):
            assert_same(codes, CODES)


@pytest.mark.parametrize("error", [ValueError, KeyboardInterrupt])
def test_a_failure_drops_the_pending_tasks(error):
    begun, all_three = [], threading.Barrier(3)

    def task(start):
        begun.append(start)
        all_three.wait(60)
        raise error(start)

    with pytest.raises(error) as caught:
        run_tasks(task, range(100), 3)
    assert len(begun) == 3
    assert error is KeyboardInterrupt or caught.value.args == (0,)


def test_a_task_starts_no_threads_of_its_own(monkeypatch):
    monkeypatch.setenv("FP8REF_WORKERS", "4")
    counts = []
    run_tasks(lambda _: counts.append(count_workers(None)), range(3), 2)
    assert [*counts, count_workers(None)] == [1, 1, 1, 4]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_after_fork_and_at_exit():
    result = run_python("""
import atexit, os, numpy as np, fp8ref as fp
x = np.ones(1 << 22, np.float32)
def show(when):
    print(when, fp.encode(x, "e4m3", workers=2).min(), flush=True)
show("first")
if not os.fork():
    show("child")
    os._exit(0)
os.wait()
atexit.register(show, "exit")
""")
    assert result.stdout == "first 56\nchild 56\nexit 56\n", result.stderr


@pytest.mark.slow
def test_beside_torch():
    torch = pytest.importorskip("torch")
    with ThreadPoolExecutor(1) as pool:
        theirs = pool.submit(lambda: torch.from_numpy(X).to(torch.float8_e4m3fn))
        assert_same(fp.encode(X, "e4m3", workers=2), fp.from_torch(theirs.result()))


@pytest.mark.slow
@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs POSIX signals")
@pytest.mark.parametrize("workers", [1, 2])
@pytest.mark.parametrize("dtype", ["float32", "longdouble", "object"])
def test_ctrl_c_ends_a_call_that_would_take_hours(dtype, workers):
    result = run_python(f"""
import signal, numpy as np, fp8ref as fp
x = np.broadcast_to(np.ones((), "{dtype}"), 1 << 44)
out = np.lib.stride_tricks.as_strided(np.zeros(1, np.uint8), x.shape, (0,))
fp.encode(x[:1], "e4m3")
signal.signal(signal.SIGALRM, signal.default_int_handler)
signal.setitimer(signal.ITIMER_REAL, 0.1)
fp.encode(x, "e4m3", out=out, workers={workers})
""")
    assert result.stderr.endswith("KeyboardInterrupt\n")


def test_neither_dask_nor_xarray_is_imported():
    result = run_python("""
import sys, fp8ref as fp
fp.matmul(fp.quantize([1.0], "mxfp4", scale=1), fp.add([1], 2, "e4m3"), "e4m3")
print([name for name in ("dask", "xarray", "fp8ref.adapters") if name in sys.modules])
""")
    assert result.stdout == "[]\n", result.stderr
