"""Times arrays of 64M elements, on every core and on one, and the time to start.

python benchmarks/large.py
"""

import os
import subprocess
import sys
import tempfile
import timeit
import tracemalloc
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import ml_dtypes
import numpy as np
from codec import cast_peers
from harness import Row, best_seconds, report
from inputs import gaussian
from scaling import fake_peers, nearly_all_equal

import fp8ref as fp

SIZE = 1 << 26
ROUNDS = 8


def rows(x: np.ndarray, codes: np.ndarray) -> Iterator[Row]:
    n, e4m3 = x.size, fp.get_format("e4m3")
    yield Row("float32 to e4m3, all cores", partial(fp.encode, x, e4m3), n, cast_peers(x, e4m3), 2)
    peers = cast_peers(codes.view(e4m3.dtype), fp.get_format("f32"))
    yield Row("e4m3 to float32, all cores", partial(fp.decode, codes, e4m3), n, peers, 2)
    work = partial(fp.fake_quantize, x, e4m3)
    yield Row("fake_quantize e4m3, all cores", work, n, fake_peers(x), 2, agree=nearly_all_equal)

    narrow, wide = np.empty_like(codes), np.empty_like(x)
    encode = partial(fp.encode, x, e4m3, out=narrow, workers=1)
    copy = partial(np.copyto, narrow, x.view(np.uint32), "unsafe")
    yield Row("float32 to e4m3, one core, out=", encode, n, within=("a copy", copy, 1.25))
    decode = partial(fp.decode, codes, e4m3, out=wide, workers=1)
    copy = partial(np.copyto, wide.view(np.uint32), codes)
    yield Row("e4m3 to float32, one core, out=", decode, n, within=("a copy", copy, 1.25))
    straight, transposed = (partial(fp.encode, a, e4m3, workers=1) for a in (x, x.T))
    yield Row("float32 to e4m3, transposed", transposed, n, within=("contiguous", straight, 1.05))


def copied(source: np.ndarray, dtype: str, workers: int) -> np.ndarray:
    """What memory allows: a NumPy cast between integers, into a new array."""
    results = np.empty(source.shape, dtype)
    parts = np.array_split(results, workers), np.array_split(source, workers)
    with ThreadPoolExecutor(workers) as pool:
        list(pool.map(partial(np.copyto, casting="unsafe"), *parts))
    return results


def print_threads(x: np.ndarray, codes: np.ndarray) -> None:
    print("\n| Work | One thread, ns | Two, ns | Gain |\n|---|---|---|---|")
    q, halves = fp.quantize(x, "mxfp4"), x.astype(ml_dtypes.bfloat16)
    for name, work in {
        "encode": partial(fp.encode, x, "e4m3"),
        "encode from bfloat16": partial(fp.encode, halves, "e4m3"),
        "decode": partial(fp.decode, codes, "e4m3"),
        "round, stochastic": partial(fp.round, x, "e4m3", rounding="stochastic", rng=1),
        "add": partial(fp.add, codes, codes, "e4m3"),
        "quantize mxfp4": lambda workers: fp.quantize(x, "mxfp4", workers=workers).codes,
        "fake_quantize nvfp4": partial(fp.fake_quantize, x, "nvfp4"),
        "dequantize": q.dequantize,
        "pack": partial(fp.pack, q.codes, "e2m1"),
        "a narrowing copy": partial(copied, x.view(np.uint32), "u1"),
        "a widening copy": partial(copied, codes, "u4"),
    }.items():
        if not np.array_equal(work(workers=1), work(workers=2)):
            raise SystemExit(f"{name} depends on the number of threads")
        one, two = best_seconds({n: partial(work, workers=n) for n in (1, 2)}, ROUNDS).values()
        print(
            f"| {name} | {one / x.size * 1e9:.3g} | {two / x.size * 1e9:.3g} | {one / two:.2f}x |"
        )


def print_growth(x: np.ndarray) -> None:
    print("\n| Work | ns at 64M | ns at 640M | MB beyond the result, at 64M and 640M |")
    print("|---|---|---|---|")
    tenfold = np.tile(x, (10, 1))
    for name, work in {
        "encode": partial(fp.encode, fmt="e4m3"),
        "encode, stochastic": partial(fp.encode, fmt="e4m3", rounding="stochastic"),
        "quantize nvfp4": partial(fp.quantize, scheme="nvfp4"),
    }.items():
        times, spare = [], []
        for array in (x, tenfold):
            times.append(min(timeit.repeat(partial(work, array), number=1)) / array.size * 1e9)
            tracemalloc.start()
            result = work(array)
            kept, peak = tracemalloc.get_traced_memory()
            tracemalloc.stop()
            spare.append((peak - kept) / 1e6)
            del result
        print(f"| {name} | {times[0]:.3g} | {times[1]:.3g} | {spare[0]:.1f}, {spare[1]:.1f} |")


def print_start() -> None:
    print("\n| Start | ms |\n|---|---|")
    timed = "import time, numpy, ml_dtypes; t = time.time(); {}; print(time.time() - t)"
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | {"PYTHONPYCACHEPREFIX": cache, "PYTHONDONTWRITEBYTECODE": ""}
        run = partial(subprocess.check_output, env=environment)
        for code in ("import fp8ref", "from fp8ref import encode"):
            best = min(float(run([sys.executable, "-c", timed.format(code)])) for _ in range(5))
            print(f"| `{code}`, after NumPy and ml_dtypes | {best * 1e3:.1f} |")
        command = [Path(sys.executable).with_name("fp8ref"), "--help"]
        print(
            f"| `fp8ref --help` | {min(timeit.repeat(partial(run, command), number=1)) * 1e3:.0f} |"
        )


def main() -> int:
    x = gaussian(SIZE).reshape(8192, -1)
    codes = fp.encode(x, "e4m3")
    agreed = report(rows(x, codes), ROUNDS)
    print_threads(x, codes)
    print_growth(x)
    print_start()
    return 0 if agreed else 1


if __name__ == "__main__":
    raise SystemExit(main())
