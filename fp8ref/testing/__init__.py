"""The conformance suite as a pytest assertion. Hypothesis strategies are in `.strategies`."""

from typing import Any

from ..verification.conformance import conform
from ..verification.libraries import Cast

__all__ = ["assert_conforms"]


def assert_conforms(target: str | Cast, *arguments: Any, **keywords: Any) -> None:
    """Fails with the matrix and a minimal input for each fault. Takes what `fp8ref.conform` takes.

    >>> assert_conforms(lambda x, name: x.astype(name), ["f16"], ["f32", "f64"])
    """
    __tracebackhide__ = True
    result = conform(target, *arguments, **keywords)
    if not result.passed:
        raise AssertionError(str(result))
