"""The bit-exact reference codec for 8-bit and configurable minifloat formats."""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

if TYPE_CHECKING:
    from ._api import *  # noqa: F403
    from ._file_api import *  # noqa: F403
else:

    def __getattr__(name: str) -> Any:
        """The names load on first use, which keeps `import` and the command line quick."""
        apis = (import_module(api, __name__) for api in ("._api", "._file_api"))
        if name == "__all__":
            return sorted(public for api in apis for public in api.__all__)
        if name.isidentifier() and not name.startswith("_"):
            if find_spec(f"{__name__}.{name}"):
                return import_module(f".{name}", __name__)
            for api in apis:
                if name in api.__all__:
                    return globals().setdefault(name, getattr(api, name))
        raise AttributeError(f"module 'fp8ref' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return [*__getattr__("__all__"), "__version__"]
