"""The doctests of an optional package are collected only where its framework is installed."""

from importlib.util import find_spec

collect_ignore = [f"fp8ref/{name}" for name in ("jax", "torch") if not find_spec(name)]
