"""Opens files that are too large to read whole, gzipped or not, in whatever encoding they were saved."""

import codecs
import gzip
import io
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, cast

from ..errors import UsageError
from .text import encoding_of

_GZIP_MAGIC = b"\x1f\x8b"
_HEAD_BYTES = 1 << 16


@contextmanager
def open_bytes(path: Path) -> Iterator[IO[bytes]]:
    """The file's bytes, unpacked if it is gzipped. Raises UsageError naming the file."""
    try:
        file = open(path, "rb")  # noqa: SIM115
    except OSError as error:
        raise UsageError(f"cannot read {path}: {(error.strerror or str(error)).lower()}") from None
    with file:
        if not file.seekable():
            raise UsageError(f"{path} is a pipe, and must be read more than once: save it to a file")
        if not file.peek(2).startswith(_GZIP_MAGIC):
            yield file
            return
        try:
            with gzip.GzipFile(fileobj=file) as unpacked:
                yield cast(IO[bytes], unpacked)
        except (EOFError, zlib.error, gzip.BadGzipFile):
            raise UsageError(f"{path} is a gzip file that is cut short or damaged") from None


@contextmanager
def open_text(path: Path) -> Iterator[io.TextIOWrapper]:
    """The file's text, with `\\n` line ends and no byte order mark. What cannot be decoded becomes U+FFFD."""
    with open_bytes(path) as file:
        encoding = _guess_encoding(file.read(_HEAD_BYTES))
        file.seek(0)
        with io.TextIOWrapper(file, encoding, errors="replace") as text:
            yield text


def _guess_encoding(head: bytes) -> str:
    if (encoding := encoding_of(head)) != "utf-8":
        return encoding
    # Chinese Windows saves GB 18030, and Western Windows code page 1252.
    for encoding in ("utf-8-sig", "gb18030"):
        try:
            codecs.getincrementaldecoder(encoding)().decode(head)
        except UnicodeDecodeError:
            continue
        return encoding
    return "cp1252"
