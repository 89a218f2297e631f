"""Which instruction set runs the kernels. The choice changes speed, never bits."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

try:
    import fp8ref._core as _core
except ModuleNotFoundError as error:
    raise ImportError(
        "fp8ref's extension is not built: in a checkout, run `pip install -e .`"
    ) from error

targets, select_target = _core.targets, _core.select_target


def active_target() -> str:
    """The instruction set in use. The environment variable FP8REF_TARGET forces one.

    >>> active_target() in ("avx512", "avx2", "neon", "scalar")
    True
    """
    return _core.active_target()


@contextmanager
def using_target(name: str) -> Iterator[None]:
    """Runs a block on another target. This affects every thread."""
    previous = active_target()
    select_target(name)
    try:
        yield
    finally:
        select_target(previous)


if _forced := os.environ.get("FP8REF_TARGET", "").lower():
    if _forced not in targets():
        raise ImportError(
            f"FP8REF_TARGET is {_forced!r}, but this build on this CPU has {', '.join(targets())}"
        )
    select_target(_forced)
