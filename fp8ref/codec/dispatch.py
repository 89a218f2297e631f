"""The way to `fp8ref.adapters`, which load only when a Dask or xarray object turns up."""

from importlib import import_module
from typing import Any


def needs_adapter(operand: object) -> bool:
    """An xarray object has both of these, whether or not Dask holds its data."""
    return hasattr(operand, "__dask_graph__") and hasattr(type(operand), "chunks")


def adapter_for(*operands: object) -> Any:
    """The module that takes these operands, or None if NumPy does. Labels come off first."""
    name = None
    for operand in operands:
        if operand is not None and needs_adapter(operand):
            name = "labelled" if hasattr(operand, "dims") else name or "chunked"
    return name and import_module(f"..adapters.{name}", __package__)
