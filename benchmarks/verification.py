"""Writing and checking vector files, per line."""

import io
from collections.abc import Iterator

import numpy as np
from harness import Peer, Row

import fp8ref as fp

OPERATION = "e4m3_mulAdd"
PEER_LINES = 1 << 16  # NumPy gets a share of the lines, and its time is scaled up


def written(**keywords) -> bytes:
    fp.write_vectors(OPERATION, stream := io.BytesIO(), **keywords)
    return stream.getvalue()


def rows(_: np.ndarray) -> Iterator[Row]:
    text = written(exhaustive=True)
    lines, share = text.count(b"\n"), text[: PEER_LINES * (text.index(b"\n") + 1)]

    def load() -> np.ndarray:
        return np.loadtxt(io.BytesIO(share), np.uint8, converters=lambda field: int(field, 16))

    def save(table: np.ndarray = load()) -> bytes:  # noqa: B008 (loaded once, on purpose)
        np.savetxt(stream := io.BytesIO(), table, "%02X")
        return stream.getvalue()

    def write() -> int:
        with open("/dev/null", "wb") as sink:
            return fp.write_vectors(OPERATION, sink, exhaustive=True).cases

    peers = {"np.savetxt": Peer(save, bytes, PEER_LINES)}
    yield Row(
        "write all 2^24 FMA cases", write, lines, peers, 30, agree=lambda _, got: got == share
    )
    peers = {"np.loadtxt": Peer(load, len, PEER_LINES)}
    yield Row(
        "check all 2^24 FMA cases",
        lambda: fp.check(OPERATION, io.BytesIO(text)),
        lines,
        peers,
        15,
        agree=lambda report, _: report.passed,
    )
