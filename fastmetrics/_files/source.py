"""The bytes of a file, which can be read again and again."""

import gzip
import io
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any


class Source:
    def __init__(self, path: str, quotes: bool | None = None) -> None:
        self.quotes = quotes  # whether they enclose the fields of a table, if the user has said
        self.path, self._held, self.gzipped = path, None, False
        with self._explained():
            if not Path(path).is_file():  # a pipe can be read only once
                self._held = Path(path).read_bytes()
        self.gzipped = self.head(2) == b"\x1f\x8b"

    @property
    def in_place(self) -> bool:
        return self._held is None and not self.gzipped

    @property
    def suffix(self) -> str:
        return Path(self.path.lower().removesuffix(".gz")).suffix

    def head(self, size: int) -> bytes:
        with self.open() as file:
            return file.read(size)

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        with (
            self._explained(),
            open(self.path, "rb") if self._held is None else io.BytesIO(self._held) as raw,
        ):
            file: Any = gzip.GzipFile(fileobj=raw) if self.gzipped else raw
            yield file

    @contextmanager
    def text(self) -> Iterator[IO[str]]:
        with self.open() as file, io.TextIOWrapper(file, "utf-8-sig") as text:
            yield text

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise ValueError(f"{self.path} is cut short or damaged: {error}.") from None
        except OSError as error:
            raise ValueError(f"Cannot read {self.path}: {error.strerror or error}.") from None
        except UnicodeDecodeError:
            raise ValueError(f"{self.path} is not UTF-8 text. Save it as UTF-8.") from None


@contextmanager
def decoding(path: str, form: str) -> Iterator[None]:
    """Around a library that decodes a file: damage makes those raise nearly anything."""
    try:
        yield
    except ImportError:
        raise
    except Exception as error:
        reason = " ".join(str(error).split())[:200] or type(error).__name__
        raise ValueError(f"{path} is cut short, damaged, or not {form} ({reason}).") from None
