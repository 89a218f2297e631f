"""Where the C core's files are, for building it into other programs."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent
# A wheel carries csrc inside the package; a checkout has it alongside.
_CSRC = _PACKAGE / "csrc" if (_PACKAGE / "csrc").is_dir() else _PACKAGE.parent / "csrc"


def get_include() -> str:
    """The folder that holds fp8ref.h.

    >>> (Path(get_include()) / "fp8ref.h").is_file()
    True
    """
    return str(_CSRC / "include")


def get_sources() -> list[str]:
    """The C11 files to compile. They need no flags, and link with the maths library.

    >>> "round.c" in {Path(source).name for source in get_sources()}
    True
    """
    return sorted(map(str, _CSRC.rglob("*.c")))


def get_dpi_package() -> str:
    """The SystemVerilog package, whose C side is among `get_sources()`.

    >>> "package fp8ref_pkg" in Path(get_dpi_package()).read_text()
    True
    """
    return str(_CSRC / "dpi" / "fp8ref_pkg.sv")
