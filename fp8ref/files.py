"""Writing a file so that a failure leaves whatever was there before."""

import errno
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO


def is_stream_path(path: Path) -> bool:
    """A pipe or a device cannot be replaced, nor may the file behind /dev/stdout."""
    return path.parent.as_posix() in ("/dev", "/dev/fd") or (path.exists() and not path.is_file())


def refuse_foreign(path: Path, mark: str) -> None:
    """For a file whose name the user did not choose: replace it only if fp8ref wrote it."""
    if path.is_file():
        with path.open("rb") as stream:
            if mark.encode() not in stream.read(4096):
                raise FileExistsError(f"{path} exists, and fp8ref did not write it")


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


@contextmanager
def drafting(path: str | os.PathLike[str]) -> Iterator[Path]:
    """A spare name for a file or a folder, which moves to `path` only when the block ends well."""
    final = Path(path).resolve()
    draft = final.with_name(f".fp8ref-{os.urandom(6).hex()}.part")
    try:
        if not final.parent.is_dir():
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT))
        yield draft
        if final.is_dir() and draft.is_dir():  # a folder with contents cannot be renamed over
            old = final.rename(draft.with_suffix(".old"))
            draft.rename(final)
            _remove(old)
            return
        if final.is_file():
            shutil.copymode(final, draft)
        draft.replace(final)
    except OSError as error:
        if error.errno and (error.filename is None or str(error.filename).startswith(str(draft))):
            error.filename, error.filename2 = str(path), None
        raise
    finally:
        _remove(draft)


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A stream that becomes `path` only when the block ends well."""
    path = Path(path)
    if is_stream_path(path):
        with path.open("ab") as stream:
            yield stream
        return
    with drafting(path) as draft, draft.open("xb") as stream:
        yield stream
