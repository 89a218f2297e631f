"""Writing a file so that a failure leaves whatever was there before."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO


def is_stream_path(path: Path) -> bool:
    """A pipe or a device cannot be replaced, nor may the file behind /dev/stdout."""
    return path.parent.as_posix() in ("/dev", "/dev/fd") or (path.exists() and not path.is_file())


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A stream that becomes `path` only when the block ends well."""
    path = Path(path)
    if is_stream_path(path):
        with path.open("ab") as stream:
            yield stream
        return
    final = path.resolve()
    draft = final.with_name(f".fp8ref-{os.urandom(6).hex()}.part")
    try:
        with draft.open("xb") as stream:
            yield stream
        if final.exists():
            shutil.copymode(final, draft)
        draft.replace(final)
    except OSError as error:
        if error.filename in (None, str(draft)):
            error.filename, error.filename2 = str(path), None
        raise
    finally:
        draft.unlink(missing_ok=True)
