"""The dialect of a delimited file, and its text."""

from __future__ import annotations

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import charset_normalizer

from impugan.errors import ImpuganError, notice
from impugan.files import limits, packing
from impugan.files.layout import HEAD_ROWS
from impugan.files.settings import FileSpec

TABBED = (".tsv", ".tab")
# Stands for the quote character while a block is split, which leaves the real quotes in the cells.
GUARD = "\x02"
# In order of preference. Other code pages can't be told from Windows-1252 by a few names in a table.
_ENCODINGS = ["utf_8", "utf_32", "utf_16", "cp1252"]
_SAMPLE_BYTES = 2**24


@dataclass(frozen=True)
class Dialect:
    delimiter: str = ","
    newline: str = "\n"
    encoding: str = "utf-8"
    preamble: str = ""

    @property
    def quoted_cell(self) -> str:
        """The pattern of a cell that starts with a quote; it runs to the end if the quote isn't closed."""
        padding = "" if self.delimiter == " " else " *"
        return rf'{padding}"(?:[^"]|"")*(?:"{self.rest_of_cell}|\z)'

    @property
    def rest_of_cell(self) -> str:
        return rf"[^{self.escaped}\r\n]*"

    @property
    def escaped(self) -> str:
        return rf"\x{ord(self.delimiter):02x}"


def find_dialect(path: Path, file: FileSpec) -> Dialect:
    dialect = Dialect(encoding=file.encoding or _find_encoding(path), newline="")
    with opened(path, dialect) as text:
        lines = whole_lines(text, 2**16).splitlines(keepends=True)[:HEAD_ROWS]
    preamble = re.match(r"\ufeff?(?:sep=(.)(?:\r\n|\n|\r))?", "".join(lines[:1]))
    assert preamble
    sample = "".join(lines)[preamble.end() :]
    newline = re.search(r"\r\n|\n|\r", re.sub(r'"[^"]*"', "", sample))
    delimiter = file.delimiter or preamble[1] or _sniff(sample, packing.table_suffix(path))
    return Dialect(delimiter, newline[0] if newline else "\n", dialect.encoding, preamble[0])


def _find_encoding(path: Path) -> str:
    with packing.unpacking(path) as stream:
        sample = stream.read(_SAMPLE_BYTES)
    if len(sample) == _SAMPLE_BYTES and b"\0" not in sample:
        sample = sample[: sample.rfind(b"\n") + 1]
    matches = charset_normalizer.from_bytes(sample, cp_isolation=_ENCODINGS, threshold=100)
    possible = {name for match in matches for name in match.could_be_from_charset}
    encoding = next((name for name in _ENCODINGS if name in possible), "utf_8").replace("_", "-")
    if encoding == "cp1252":
        notice("It isn't UTF-8, so it is read as Windows-1252. For another, set `encoding` under [file].")
    return encoding


def _sniff(sample: str, suffix: str) -> str:
    if suffix in TABBED and "\t" in sample:
        return "\t"
    import clevercsv  # slow to import, and not needed to write

    found = clevercsv.Detector().detect(sample[: 2**16].replace("\0", ""), delimiters=list(",;\t|"))
    return (found and found.delimiter) or max(",;\t|", key=sample.partition("\n")[0].count)


@contextmanager
def opened(path: Path, dialect: Dialect) -> Iterator[IO[str]]:
    try:
        with packing.unpacking(path) as stream:
            ending = "\n" if dialect.newline == "\r\n" else dialect.newline
            text = io.TextIOWrapper(stream, dialect.encoding, newline=ending)
            text.read(len(dialect.preamble))
            yield text
    except UnicodeError as error:
        raise ImpuganError(
            f"It isn't {dialect.encoding} text throughout. Set `encoding` under [file] in the spec, such as "
            '"cp1252" or "shift-jis", or save it as UTF-8.'
        ) from error


def whole_lines(text: IO[str], size: int) -> str:
    block = text.read(size)
    rest = text.readline(limits.ROW_CHARACTERS)
    if len(rest) == limits.ROW_CHARACTERS:
        raise ImpuganError(f"It has a line of over {limits.ROW_CHARACTERS:,} characters, which is the limit.")
    block += rest
    if GUARD in block or block.count("\0", 0, 1000) > 10:
        raise ImpuganError(
            "It doesn't look like text. If it is Parquet, Excel, SPSS, Stata or SAS, "
            "give it the usual ending; "
            'if it is UTF-16, set `encoding = "utf-16-le"` under [file] in the spec.'
        )
    if not block or block[-1] in "\r\n":
        return block
    return block + ("\r" if "\r" in block and "\n" not in block else "\n")


def split_rows(block: str, dialect: Dialect) -> Iterator[list[str]]:
    """The cells of each row, as typed. Only for a few rows: it keeps their differing lengths, but is slow."""
    cell = dialect.quoted_cell.replace(r"\z", r"\Z").replace('(?:[^"]|"")*', '(?:[^"]+|"")*+')
    row: list[str] = []
    for found in re.finditer(rf"({cell}|{dialect.rest_of_cell})({dialect.escaped}|\r\n|\n|\r)", block):
        row.append(found[1])
        if len(row) > limits.COLUMNS:
            limits.check_columns(len(row))
        if found[2] != dialect.delimiter:
            yield row
            row = []
