"""Compressed text files: recognised by their first bytes when read, and by their name when written."""

from __future__ import annotations

import bz2
import gzip
import lzma
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

from impugan.errors import ImpuganError, listing
from impugan.files import limits
from impugan.files.messages import unreadable

_MAGIC: dict[str, bytes | tuple[bytes, ...]] = {
    ".gz": b"\x1f\x8b",
    ".bz2": tuple(b"BZh%d1AY" % level for level in range(1, 10)),
    ".xz": b"\xfd7zXZ",
    ".zst": b"\x28\xb5\x2f\xfd",
    ".zip": b"PK\x03\x04",
}
_DAMAGE = (OSError, EOFError, NotImplementedError, lzma.LZMAError, zipfile.BadZipFile, zlib.error)


def is_packed(name: str | Path) -> bool:
    return Path(name).suffix.lower() in _MAGIC


def table_suffix(path: str | Path) -> str:
    """The suffix that names the format: `.csv` for both `a.CSV` and `a.csv.gz`."""
    path = Path(str(path).lower())
    return Path(path.stem).suffix if is_packed(path) else path.suffix


@contextmanager
def unpacking(path: Path) -> Iterator[IO[bytes]]:
    with unreadable("text", _DAMAGE), ExitStack() as stack:
        stream = stack.enter_context(path.open("rb"))
        if (suffix := _packing_of(path)) == ".zip":
            archive = stack.enter_context(zipfile.ZipFile(stream))
            yield stack.enter_context(archive.open(_only_member(archive)))
        else:
            yield stack.enter_context(_wrapped(stream, suffix, "rb"))


@contextmanager
def packing(stream: IO[bytes], name: str) -> Iterator[IO[bytes]]:
    suffix = Path(name).suffix.lower()
    if suffix == ".zip":
        archive = zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED)
        with archive, archive.open(Path(name).stem, "w", force_zip64=True) as member:
            yield member
    else:
        with _wrapped(stream, suffix, "wb") as packed:
            yield packed


def _wrapped(stream: IO[bytes], suffix: str | None, mode: Any) -> Any:
    match suffix:
        case ".gz":
            return gzip.GzipFile("", mode, compresslevel=6, fileobj=stream, mtime=0)
        case ".bz2":
            return bz2.open(stream, mode)
        case ".xz":
            return lzma.open(stream, mode)
        case ".zst":
            import pyarrow as pa

            return (pa.CompressedInputStream if mode == "rb" else pa.CompressedOutputStream)(stream, "zstd")
    return stream


def _only_member(archive: zipfile.ZipFile) -> zipfile.ZipInfo:
    members = [item for item in archive.infolist() if not item.is_dir() and "__MACOSX" not in item.filename]
    if len(members) != 1:
        names = listing(item.filename for item in members)
        raise ImpuganError(f"The archive holds {len(members)} files ({names}). Unpack the one to read.")
    if members[0].flag_bits & 1:
        raise ImpuganError("The archive has a password. Unpack it first.")
    return members[0]


def check_size(path: Path) -> None:
    """Unpack a compressed file without parsing it, so that one past the limit is refused at once."""
    if _packing_of(path):
        with unpacking(path) as stream:
            size = 0
            while block := stream.read(2**22):
                size += len(block)
                limits.check_unpacked(size, path.stat().st_size)


def _packing_of(path: Path) -> str | None:
    with unreadable("text"), path.open("rb") as stream:
        start = stream.read(8)
    return next((suffix for suffix, magic in _MAGIC.items() if start.startswith(magic)), None)
