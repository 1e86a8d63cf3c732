"""Which row of each source lies behind each row of the fused table."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import polars as pl

from impugan.errors import ImpuganError, listing, notice, unknown
from impugan.fusion.advice import spec_lines
from impugan.fusion.duplicates import complete, examples, one_row_per_key, repeated
from impugan.fusion.part import HIDDEN, ROW, Part, cast
from impugan.fusion.plan import FILLED, Plan

_AT, _MATCH, _PART = (f"{HIDDEN}{word}" for word in ("position", "match", "part"))
UNMATCHED = {"source": pl.String, "row": pl.UInt32, "key": pl.String, "lacks": pl.String, "kept": pl.Boolean}


@dataclass
class Layout:
    """`own` sources describe the rows themselves; many rows may share one row of a source in `lookups`.

    `positions` holds, for each source, its row behind each fused row. A lookup gains an empty row
    for each key that it lacked, after its `sizes` real ones, so that such rows are filled alike too.
    """

    key: list[str]
    steps: pl.DataFrame | None
    duplicates: dict[str, int]
    own: list[Part] = field(default_factory=list)
    lookups: list[Part] = field(default_factory=list)
    positions: dict[str, pl.Series] = field(default_factory=dict)
    sizes: dict[str, int] = field(default_factory=dict)
    unmatched: pl.DataFrame = field(default_factory=lambda: pl.DataFrame(schema=UNMATCHED))

    @classmethod
    def of(
        cls, parts: list[Part], plan: Plan, steps: pl.DataFrame | None, duplicates: dict[str, int]
    ) -> Layout:
        key = plan.key
        if steps is None and _first_is_the_many(parts, key):
            parts = [
                replace(part, source=replace(part.source, key=_lookup_key(part, parts, key)))
                for part in parts
            ]
            key = []
        layout = cls(key, steps, dict(duplicates))
        own = [p for p in parts if p.source.tolerance is None and set(p.source.key) in (set(), set(key))]
        if not own:
            raise ImpuganError(
                f"Every source is looked up by its `key`, so none gives the rows: {listing(plan.sources)}."
            )
        layout._stack(own, plan)
        for part in parts:
            if part.name not in layout.positions:
                layout._look_up(part, plan)
        return layout

    @property
    def parts(self) -> list[Part]:
        return self.own + self.lookups

    def __len__(self) -> int:
        return len(self.positions[self.own[0].name])

    def gather(self, part: Part, column: str) -> pl.Series:
        return part.frame[column].gather(self.positions[part.name])

    def has_row(self, part: Part) -> pl.Series:
        return (self.positions[part.name] < self.sizes[part.name]).fill_null(False)

    def join_columns(self, part: Part, plan: Plan) -> list[str]:
        """The columns by which a lookup is matched."""
        by_time = [] if part.source.tolerance is None else [str(plan.time)]
        return [name for name in part.source.key if name not in by_time] + by_time

    def source_names(self, first_only: bool = False) -> pl.Series:
        """For each row, its own sources joined by "+"."""
        names = [pl.when(self.has_row(part)).then(pl.lit(part.name)) for part in self.own]
        joined = pl.coalesce(names) if first_only else pl.concat_str(names, separator="+", ignore_nulls=True)
        return pl.select(joined.fill_null("").replace("", FILLED)).to_series()

    def _deduplicated(self, part: Part, key: list[str], remedy: str) -> Part:
        part, removed = one_row_per_key(part, key, remedy)
        self.duplicates[part.name] = self.duplicates.get(part.name, 0) + removed
        return part

    def _stack(self, parts: list[Part], plan: Plan) -> None:
        """One row for each key in any of the parts, and one for each row that has no key."""
        key = self.key
        remedy = "If other sources' rows should look up one of its rows, or the reverse, list the finer source first."
        self.own = [
            self._deduplicated(part, key, remedy) if key and part.has(key) else part for part in parts
        ]
        frames = [part.frame.select(ROW, *(key if part.has(key) else ())) for part in self.own]
        frames += [] if self.steps is None else [self.steps]
        numbered = [frame.with_columns(pl.lit(number).alias(_PART)) for number, frame in enumerate(frames)]
        rows = pl.concat(numbered if self.steps is None else numbered[::-1], how="diagonal").with_row_index(
            _AT
        )
        unit = pl.col(_AT)
        if key and set(key) <= set(rows.columns):
            unit = pl.when(complete(key)).then(unit.min().over(key)).otherwise(unit)
        rows = rows.with_columns(unit.rank("dense") - 1)
        count = rows[_AT].n_unique()
        for number, part in enumerate(self.own):
            units = rows.filter(pl.col(_PART) == number)[_AT]
            nowhere = pl.Series(dtype=pl.UInt32).clear(count)
            self.positions[part.name] = nowhere.scatter(
                units, pl.int_range(len(units), dtype=pl.UInt32, eager=True)
            )
            self.sizes[part.name] = len(units)
        if key and self.steps is None and plan.source_column not in key:
            self._report_one_to_one([part for part in self.own if part.has(key)])

    def _report_one_to_one(self, parts: list[Part]) -> None:
        for number, part in enumerate(parts):
            for earlier in parts[:1] if number else ():
                in_part, in_earlier = self.has_row(part), self.has_row(earlier)
                if not (in_part & in_earlier).any() and set(part.columns) & set(earlier.columns) - set(
                    self.key
                ):
                    continue  # different units with columns in common: these are stacked, not joined
                alone = [
                    self._record(one, self.positions[one.name].filter(lone), self.key, other.name, kept=True)
                    for one, other, lone in (
                        (earlier, part, in_earlier & ~in_part),
                        (part, earlier, in_part & ~in_earlier),
                    )
                ]
                if not (in_part & in_earlier).any() and all(alone):
                    raise _nothing_matches(part, earlier.frame, self.key)
                if any(alone):
                    notice(
                        f"By {listing(self.key)}, {alone[0]:,} rows of {earlier.name!r} have no match in {part.name!r}"
                        + (
                            f", and {alone[1]:,} of {part.name!r} have none in {earlier.name!r}"
                            if alone[1]
                            else ""
                        )
                        + ". They are kept, and what they lack is filled."
                    )

    def _record(self, part: Part, positions: pl.Series, key: list[str], lacks: str, kept: bool) -> int:
        rows = part.frame.select(ROW, *(name for name in key if name in part.frame))[positions]
        text = (
            pl.concat_str(pl.exclude(ROW).cast(pl.String), separator=", ") if rows.width > 1 else pl.lit(None)
        )
        found = rows.select(source=pl.lit(part.name), row=ROW, key=text, lacks=pl.lit(lacks), kept=kept)
        if len(rows):
            self.unmatched = pl.concat([self.unmatched, found.cast(UNMATCHED)])  # type: ignore[arg-type]
        return len(rows)

    def _wanted(self, part: Part, key: list[str]) -> pl.DataFrame:
        """The key that each fused row asks of a lookup."""
        columns = []
        for name in key:
            holders = [self.gather(other, name) for other in self.parts if other.has([name])]
            holders += [self.steps[name]] if self.steps is not None and name in self.steps else []
            if not holders:
                known = dict.fromkeys(column for other in self.parts for column in other.columns)
                raise unknown("column", name, known, f"the sources to which {part.name!r} is joined")
            columns.append(pl.coalesce(holders).alias(name))
        return pl.select(columns)

    def _look_up(self, part: Part, plan: Plan) -> None:
        key = self.join_columns(part, plan)
        part = self._deduplicated(
            part, key, "Joining would multiply rows, so its `key` must identify one row."
        )
        wanted = self._wanted(part, key)
        part = part.with_columns(*(cast(part.frame[name], wanted[name].dtype) for name in key))
        offered = part.frame.select(key).with_row_index(_MATCH).filter(complete(key))
        found = (
            _exact(wanted, offered, key)
            if part.source.tolerance is None
            else _by_time(wanted, offered, part, key)
        )
        if len(offered) >= 10 and len(wanted.drop_nulls().unique()) >= 10 and not found.count():
            raise _nothing_matches(part, wanted, key)
        lacking = wanted.filter(found.is_null(), complete(key)).unique(maintain_order=True)
        added = _exact(wanted, lacking.with_row_index(_MATCH, len(part.frame)), key)
        self.sizes[part.name], self.positions[part.name] = len(part.frame), found.fill_null(added)
        if self.steps is None or plan.time not in key:
            self._report_lookup(part, key, found)
        self.lookups.append(replace(part, frame=pl.concat([part.frame, lacking], how="diagonal")))

    def _report_lookup(self, part: Part, key: list[str], found: pl.Series) -> None:
        left = found.is_null()
        for own in self.own:
            self._record(own, self.positions[own.name].filter(left).drop_nulls(), key, part.name, kept=True)
        every = pl.int_range(len(part.frame), dtype=pl.UInt32, eager=True)
        unused = self._record(
            part, every.filter(~every.is_in(found.drop_nulls().implode())), key, "any row", False
        )
        if left.any() and len(part.frame):
            notice(
                f"By {listing(key)}, {left.sum():,} rows have no match in {part.name!r}. What they lack is filled."
            )
        if unused:
            notice(
                f"No row matches {unused:,} rows of {part.name!r} by {listing(key)}. They aren't in the fused table."
            )


def _first_is_the_many(parts: list[Part], key: list[str]) -> bool:
    """Whether the key repeats in the first source, so that its rows look up those of the others."""
    first, *others = parts
    joined = [part for part in others if part.has(key) and set(part.columns) - set(first.columns)]
    if not key or not first.has(key) or first.source.duplicates or not joined:
        return False
    twins = repeated(first, key)
    if twins.drop(ROW).n_unique() == twins.n_unique(key):
        return False
    notice(
        f"In {first.source.label}, {len(twins):,} rows share their {listing(key)} with another, such as "
        f"{examples(twins, key)}. All are kept, and each looks up one row of {listing(p.name for p in joined)}. "
        "If they are duplicates, set that source's `duplicates`."
    )
    return True


def _lookup_key(part: Part, parts: list[Part], key: list[str]) -> tuple[str, ...]:
    """A source with nothing new is more rows like the first; the others keep their own key, or take this one."""
    if set(part.columns) <= set(parts[0].columns):
        return ()
    return part.source.key or (tuple(key) if part.has(key) else ())


def _nothing_matches(part: Part, other: pl.DataFrame, key: list[str]) -> ImpuganError:
    return ImpuganError(
        f"No row of {part.source.label} has a match by {listing(key)}: it holds {examples(part.frame, key)} where "
        f"the others hold {examples(other, key)}. Spell the keys alike, or check any `tolerance` and `timezone`."
    )


def _exact(wanted: pl.DataFrame, offered: pl.DataFrame, key: list[str]) -> pl.Series:
    return wanted.join(offered, key, "left", maintain_order="left")[_MATCH]


def _by_time(wanted: pl.DataFrame, offered: pl.DataFrame, part: Part, key: list[str]) -> pl.Series:
    *by, time = key
    source, is_number = part.source, wanted[time].dtype.is_numeric()
    if is_number == isinstance(source.tolerance, str):
        raise ImpuganError(
            f"The `tolerance` of {source.label} must be a number for times that are numbers, and a length of time "
            f"for dates; column {time!r} holds {wanted[time].dtype}."
            + spec_lines(part.name, tolerance=1 if is_number else "30m")
        )
    instant = pl.col(time).cast(
        pl.Float64
        if is_number
        else pl.Datetime("us")
        if wanted[time].dtype == pl.Date
        else wanted[time].dtype
    )
    asking = wanted.with_columns(instant).with_row_index(_AT).filter(complete(key)).sort(time)
    matched = asking.join_asof(
        offered.with_columns(instant).sort(time),
        on=time,
        by=by or None,
        strategy=source.direction or "nearest",  # type: ignore[arg-type]
        tolerance=source.tolerance,
        check_sortedness=False,
    )
    return _exact(wanted.with_row_index(_AT), matched.select(_AT, _MATCH), [_AT])
