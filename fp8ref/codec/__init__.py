"""The codec: values to codes and back, as ufuncs and as functions that check their arguments."""

from .. import targets  # noqa: F401 (applies FP8REF_TARGET before any kernel runs)
