"""The bit-exact reference codec for 8-bit and configurable minifloat formats."""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

if TYPE_CHECKING:
    from ._api import *  # noqa: F403


def __getattr__(name: str) -> Any:
    """The names load on first use, which keeps the command line quick to start."""
    if (name.startswith("_") and name != "__all__") or not name.isidentifier():
        raise AttributeError(f"module 'fp8ref' has no attribute {name!r}")
    if find_spec(f"{__name__}.{name}"):
        return import_module(f".{name}", __name__)
    api = import_module("._api", __name__)
    globals().update({public: getattr(api, public) for public in api.__all__}, __all__=api.__all__)
    if name not in globals():
        raise AttributeError(f"module 'fp8ref' has no attribute {name!r}")
    return globals()[name]


def __dir__() -> list[str]:
    return [*__getattr__("__all__"), "__version__"]
