"""Write a file whole or not at all."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO


def _open_descriptor(path: str | os.PathLike[str]) -> int | None:
    """The one that `/dev/stdout` or `/dev/fd/3` names, whose file is the shell's to replace."""
    folder, name = os.path.split(path)
    named = [int(name)] if os.path.basename(folder) == "fd" and name.isdecimal() else []
    for descriptor in *named, 1, 2:
        with suppress(OSError, OverflowError):
            if os.path.samestat(os.stat(path), os.fstat(descriptor)):
                return descriptor
    return None


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[IO[bytes]]:
    """A draft that takes the file's place once the block has succeeded."""
    descriptor = _open_descriptor(path)
    if descriptor is not None or (os.path.exists(path) and not os.path.isfile(path)):
        with open(path if descriptor is None else os.dup(descriptor), "wb") as device:
            yield device
        return
    target = Path(path).resolve()
    draft = target.with_name(f".{target.name[:100]}.{secrets.token_hex(6)}.tmp")
    try:
        with draft.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            draft.chmod(target.stat().st_mode)
        draft.replace(target)
    except OSError as error:
        named = os.fspath(path) if error.filename in (None, str(draft)) else error.filename
        raise OSError(error.errno, error.strerror, named) from None
    finally:
        if draft.exists():
            draft.unlink()
