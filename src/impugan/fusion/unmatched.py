"""Find and report the rows that a join left without a match."""

from __future__ import annotations

from collections.abc import Iterator

import polars as pl

from impugan.errors import ImpuganError, listing, notice
from impugan.fusion.duplicates import examples
from impugan.fusion.layout import Layout
from impugan.fusion.part import ROW, Part

_SCHEMA = pl.Schema(
    {"source": pl.String, "row": pl.Int64, "key": pl.String, "lacks": pl.String, "kept": pl.Boolean}
)
_TOO_MANY_FOR_CHANCE = 10


def unmatched_rows(layout: Layout, must_match: bool) -> pl.DataFrame:
    """With `must_match`, a join in which nothing matches is an error."""
    found = [pl.DataFrame(schema=_SCHEMA)]
    keyed = [part for part in layout.own if layout.key and part.has(layout.key)]
    if layout.steps is None and layout.plan.source_column not in layout.key:
        for position, part in enumerate(keyed[1:], 1):
            found += _one_to_one(layout, part, keyed[:position], must_match)
    for part in layout.lookups:
        if layout.steps is None or layout.plan.time not in part.source.key:
            found += _many_to_one(layout, part, must_match)
    return pl.concat(found)


def _one_to_one(layout: Layout, part: Part, earlier: list[Part], must_match: bool) -> Iterator[pl.DataFrame]:
    key, here = layout.key, layout.has_row(part)
    before = pl.select(pl.any_horizontal(map(layout.has_row, earlier))).to_series()
    if not (here & before).any() and here.any() and before.any():
        if any(set(part.columns) & set(other.columns) - set(key) for other in earlier):
            notice(f"No {listing(key)} of {part.name!r} is in an earlier source, so its rows are stacked.")
            return
        if must_match:
            raise _nothing_matches(part, earlier[0].frame, key)
    absent, new = before & ~here, here & ~before
    yield from _fused_rows(layout, earlier, absent, key, part.name)
    yield from _fused_rows(layout, [part], new, key, earlier[0].name)
    if absent.any() or new.any():
        also = f", and {new.sum():,} of its rows have none in an earlier source" if new.any() else ""
        notice(
            f"By {listing(key)}, {absent.sum():,} rows have no match in {part.name!r}{also}. "
            "They are kept, and what they lack is filled."
        )


def _many_to_one(layout: Layout, part: Part, must_match: bool) -> Iterator[pl.DataFrame]:
    key, size, absent = layout.join_columns(part), layout.sizes[part.name], ~layout.has_row(part)
    if must_match and absent.all() and min(size, len(part.frame) - size) >= _TOO_MANY_FOR_CHANCE:
        raise _nothing_matches(part, layout.wanted(part), key)
    every = pl.Series(range(size), dtype=pl.UInt32)
    unused = every.filter(~every.is_in(layout.positions[part.name].drop_nulls().implode()))
    yield from _fused_rows(layout, layout.own, absent, key, part.name)
    yield _listed(part, unused, key, layout.own[0].name, kept=False)
    if absent.any() and size:
        notice(
            f"By {listing(key)}, {absent.sum():,} rows have no match in {part.name!r}. "
            "They are kept, and what they lack is filled."
        )
    if len(unused):
        notice(f"No row asks for {len(unused):,} rows of {part.name!r}, so they aren't in the fused table.")


def _fused_rows(
    layout: Layout, parts: list[Part], rows: pl.Series, key: list[str], lacks: str
) -> Iterator[pl.DataFrame]:
    """Each of the fused `rows`, as a row of the first of the parts that has it."""
    for part in parts:
        yield _listed(part, layout.positions[part.name].filter(rows).drop_nulls(), key, lacks, kept=True)
        rows = rows & ~layout.has_row(part)


def _listed(part: Part, positions: pl.Series, key: list[str], lacks: str, kept: bool) -> pl.DataFrame:
    rows, names = part.frame[positions], [pl.col(name).cast(pl.String) for name in key if name in part.frame]
    text = pl.concat_str(names, separator=", ") if names else None
    listed = rows.select(source=pl.lit(part.name), row=ROW, key=text, lacks=pl.lit(lacks), kept=kept)
    return listed.cast(_SCHEMA)


def _nothing_matches(part: Part, other: pl.DataFrame, key: list[str]) -> ImpuganError:
    return ImpuganError(
        f"No row of {part.source.label} has a match by {listing(key)}: it holds {examples(part.frame, key)} "
        f"where the others hold {examples(other, key)}. "
        "Spell the keys alike, or check any `tolerance` and `timezone`."
    )
