"""Encoding, decoding and rounding."""

from collections.abc import Iterator
from functools import partial

import ml_dtypes
import numpy as np
from harness import Peer, Row, installed

import fp8ref as fp

apytypes, gfloat, jax, numkong, torch = map(
    installed, ["apytypes", "gfloat", "jax", "numkong", "torch"]
)
NUMKONG_NAMES = {"e4m3": "e4m3", "e5m2": "e5m2", "e2m3": "e2m3", "e3m2": "e3m2", "f32": "float32"}


def cast_peers(x: np.ndarray, fmt: fp.Format) -> dict[str, Peer]:
    """Every installed library that has this cast and rounds it once."""
    peers = {"ml_dtypes": Peer(partial(x.astype, fmt.dtype))}
    if x.dtype == np.float64:
        return peers
    if torch and hasattr(torch, fmt.dtype.name):
        work = partial(fp.to_torch(x).to, getattr(torch, fmt.dtype.name))
        peers["torch"] = Peer(work, lambda tensor: tensor.view(torch.uint8).numpy())
    if jax and fmt.bits != 6 and hasattr(jax.numpy, fmt.dtype.name):
        cast, on_device = jax.jit(lambda a: a.astype(fmt.dtype)), jax.device_put(x)
        peers["XLA"] = Peer(lambda: cast(on_device).block_until_ready())
    if numkong and fmt.name in NUMKONG_NAMES:
        peers["NumKong"] = Peer(partial(numkong.astype, x, NUMKONG_NAMES[fmt.name]), read_buffer)
    return peers


def read_buffer(tensor) -> np.ndarray:
    return np.frombuffer(memoryview(tensor).tobytes(), np.uint8)


def encoding(x: np.ndarray, name: str, must_reach: float, against: str | None = None) -> Row:
    peers = cast_peers(x, fp.get_format(name))
    return Row(
        f"{x.dtype} to {name}", partial(fp.encode, x, name), x.size, peers, must_reach, against
    )


def flexible_peers(
    x: np.ndarray, fmt: fp.Format, apy_mode: str, gfloat_mode: str
) -> dict[str, Peer]:
    """The libraries that take any IEEE-style format and any rounding."""
    peers, widths = {}, (fmt.exponent_bits, fmt.mantissa_bits)
    if apytypes:
        wide, mode = (
            apytypes.APyFloatArray.from_float(x, 8, 23),
            apytypes.QuantizationMode[apy_mode],
        )
        peers["APyTypes"] = Peer(
            partial(wide.cast, *widths, quantization=mode),
            lambda array: np.array(array.to_bits(), fmt.code_dtype),
        )
    if gfloat:
        info = gfloat.FormatInfo(
            "custom", fmt.bits, fmt.mantissa_bits + 1, bias=fmt.bias, is_signed=True,
            domain=gfloat.Domain.Extended, has_nz=True, num_high_nans=2**fmt.mantissa_bits - 1,
            has_subnormals=True, is_twos_complement=False,
        )  # fmt: skip
        generator, stochastic = np.random.default_rng(0), gfloat_mode == "Stochastic"

        def round_with_gfloat() -> np.ndarray:
            random = generator.integers(0, 2**16, x.size) if stochastic else None
            return gfloat.round_ndarray(info, x, gfloat.RoundMode[gfloat_mode], False, random, 16)

        peers["gfloat"] = Peer(round_with_gfloat, partial(fp.encode, fmt=fmt))
    return peers


def neighbours(ours: np.ndarray, theirs: np.ndarray) -> bool:
    return bool((abs(ours.astype(int) - theirs) <= 1).all())


def rows(x: np.ndarray) -> Iterator[Row]:
    n, e4m3 = x.size, ("E4M3", partial(fp.encode, x, "e4m3"), 2)
    yield from (encoding(x, name, 2) for name in ("e4m3", "e5m2"))

    codes = fp.encode(x, "e4m3")
    peers = cast_peers(codes.view(ml_dtypes.float8_e4m3fn), fp.get_format("f32"))
    yield Row("e4m3 to float32", partial(fp.decode, codes, "e4m3"), n, peers, 2)

    for dtype in (ml_dtypes.bfloat16, np.float16):
        yield from (encoding(x.astype(dtype), name, 4, "torch") for name in ("e4m3", "e5m2"))
    yield encoding(x.astype(np.float64), "e4m3", 10)
    yield from (encoding(x, name, 12, "ml_dtypes") for name in ("e2m1", "e3m2"))

    for name, rounding, theirs in [
        ("e3m3", "nearest_even", ("TIES_EVEN", "TiesToEven")),
        ("e6m9", "nearest_even", ("TIES_EVEN", "TiesToEven")),
        ("e5m6", "toward_zero", ("TO_ZERO", "TowardZero")),
        ("e5m2", "toward_positive", ("TO_POS", "TowardPositive")),
    ]:
        work = partial(fp.encode, x, name, rounding=rounding)
        peers = flexible_peers(x, fp.get_format(name), *theirs)
        yield Row(f"float32 to {name}, {rounding}", work, n, peers, within=e4m3)
    for name, mode in [
        ("e4m3", {"rounding": "to_odd", "saturate": True}),
        ("e4m3", {"flush": "after"}),
        ("e4m3", {"flags": True}),
        ("e8m0", {}),
        ("Binary8p7se", {}),
        ("e9m6", {}),
        ("e6m9", {"flush": "after"}),
        ("e1m14", {}),
    ]:
        label = ", ".join([f"float32 to {name}", *(f"{k}={v}" for k, v in mode.items())])
        yield Row(label, partial(fp.encode, x, name, **mode), n, within=e4m3)

    for label, values in [("magnitudes", abs(x)), ("half negative", x)]:
        work = partial(fp.encode, values, "e6m9,signed=false")
        yield Row(f"float32 to e6m9,signed=false, {label}", work, n, within=e4m3)
    yield from (encoding(x, name, 1) for name in ("bf16", "f16"))

    work = partial(fp.encode, x, "e4m3ieee", rounding="stochastic", rng=1)
    peers = flexible_peers(x, fp.get_format("e4m3ieee"), "STOCH_WEIGHTED", "Stochastic")
    yield Row("float32 to e4m3ieee, stochastic", work, n, peers, 15, agree=neighbours)

    chance = np.random.default_rng(1).random(n)
    for label, special in [("NaN", np.nan), ("overflow", 1e6)]:
        for share in (0.02, 1):  # at 2%, half the vectors have one, and no branch predicts well
            hostile = np.where(chance < share, np.float32(special), x)
            work = partial(fp.encode, hostile, "e4m3")
            yield Row(f"float32 to e4m3, {share:.0%} {label}", work, n, within=e4m3)

    peers = {"ml_dtypes": Peer(lambda: x.astype(ml_dtypes.float8_e4m3fn).astype(np.float32))}
    yield Row("round float32 to e4m3", partial(fp.round, x, "e4m3"), n, peers)
    peers = cast_peers(codes.view(ml_dtypes.float8_e4m3fn), fp.get_format("e5m2"))
    yield Row("convert e4m3 to e5m2", partial(fp.convert, codes, "e4m3", "e5m2"), n, peers)

    one, code = x[:1], codes[:1]
    peers = {"ml_dtypes": Peer(partial(one.astype, ml_dtypes.float8_e4m3fn))}
    yield Row("one element: encode", partial(fp.encode, one, "e4m3"), 1, peers, at_most=2000)
    for name, work in {
        "encode a Python float": partial(fp.encode, 0.3, "e4m3"),
        "decode": partial(fp.decode, code, "e4m3"),
        "round, saturating": partial(fp.round, one, "e4m3", saturate=True),
        "astype": partial(fp.astype, one, ml_dtypes.float8_e4m3fn),
        "add": partial(fp.add, code, code, "e4m3"),
    }.items():
        yield Row(f"one element: {name}", work, 1, at_most=2000)
