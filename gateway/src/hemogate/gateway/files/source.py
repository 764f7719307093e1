"""A file that can be read more than once, as bytes or as lines, whether or not it is gzipped."""

import gzip
import io
import json
import shutil
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, cast

from hemogate.pipelines.messages import UnusableInput

MAX_LINE_CHARACTERS = 32 * 1024 * 1024


class Source:
    def __init__(self, path: Path, name: str, encoding: str | None) -> None:
        self.path, self.name = path, name
        with path.open("rb") as file:
            self._gzipped = file.read(2) == b"\x1f\x8b"
        with self.open() as file:
            self.head = file.read(8192)
        # UTF-8, unless a byte-order mark says otherwise.
        self._encoding = encoding or json.detect_encoding(self.head)
        try:
            self.opening = self.head.decode(self._encoding, "replace").lstrip("\ufeff \t\r\n")
        except LookupError:
            raise UnusableInput(f"--encoding: {encoding} is not a text encoding; try cp1252") from None
        if not self.opening:
            raise UnusableInput(f"{name} is empty")

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        try:
            with gzip.open(self.path) if self._gzipped else self.path.open("rb") as file:
                yield cast(IO[bytes], file)
        except (EOFError, zlib.error, gzip.BadGzipFile):
            raise UnusableInput(f"{self.name} is a damaged or incomplete gzip file") from None

    def lines(self) -> Iterator[tuple[int, str]]:
        """Each line's number and text. A byte that the encoding lacks becomes U+FFFD."""
        with self.open() as file, io.TextIOWrapper(file, self._encoding, "replace") as text:
            for number, line in enumerate(iter(lambda: text.readline(MAX_LINE_CHARACTERS), ""), 1):
                if len(line) == MAX_LINE_CHARACTERS:
                    limit = f"{MAX_LINE_CHARACTERS:,} characters"
                    raise UnusableInput(f"{self.name}, line {number}: longer than the limit of {limit}")
                # Files that were joined end to end carry a byte-order mark each.
                yield number, line.rstrip("\n").lstrip("\ufeff")


@contextmanager
def open_source(path: Path, encoding: str | None) -> Iterator[Source]:
    """A pipe, or standard input as `-`, is first copied to a private temporary file."""
    standard_input = str(path) == "-"
    if path.is_file() and not standard_input:
        yield Source(path, path.name, encoding)
        return
    with TemporaryDirectory() as folder:
        copy = Path(folder) / "input"
        with open(0 if standard_input else path, "rb") as pipe, copy.open("wb") as file:  # noqa: PTH123
            shutil.copyfileobj(pipe, file)
        yield Source(copy, "the input", encoding)
