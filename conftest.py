"""The doctests of an optional part are collected only where its framework is installed."""

from importlib.util import find_spec

NEEDS = {
    "fp8ref/adapters": "xarray",
    "fp8ref/jax": "jax",
    "fp8ref/codec/tensors.py": "torch",
    "fp8ref/torch": "torch",
}
collect_ignore = [path for path, framework in NEEDS.items() if not find_spec(framework)]
