"""Read people's files as they are, and write them back with only the gaps changed."""

from impugan.files.formats import format_of
from impugan.files.messages import naming
from impugan.files.reading import open_table, read_table
from impugan.files.settings import FileSpec, read_spec
from impugan.files.spool import Spool
from impugan.files.table import CHUNK_CELLS, Origin, Piece, TableFile
from impugan.files.writing import (
    check_fits,
    check_output,
    write_completions,
    write_filled,
    write_pieces,
    write_table,
)

__all__ = [
    "CHUNK_CELLS",
    "FileSpec",
    "Origin",
    "Piece",
    "Spool",
    "TableFile",
    "check_fits",
    "check_output",
    "format_of",
    "naming",
    "open_table",
    "read_spec",
    "read_table",
    "write_completions",
    "write_filled",
    "write_pieces",
    "write_table",
]
