"""Read one source and bring it to the fused table's names, gaps, labels and units."""

from __future__ import annotations

import math
import numbers
import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import polars as pl

from impugan import frames
from impugan.encoding.matrix import row_weights
from impugan.errors import ImpuganError, listing, unknown
from impugan.files import FileSpec, TableFile, naming, read_table
from impugan.fusion.advice import spec_lines
from impugan.fusion.bands import declared_bands
from impugan.fusion.clock import read_times
from impugan.fusion.part import LIMIT, ROW, WEIGHT, Part, cast, limit_of
from impugan.fusion.plan import Plan
from impugan.fusion.source import EVERY_COLUMN, Source, as_list
from impugan.fusion.units import declared_conversion
from impugan.schema import quantities
from impugan.schema.columns import Column
from impugan.schema.labels import as_text, fold, text_of
from impugan.spec import ColumnSpec, Spec


def harmonise(source: Source, plan: Plan) -> Part:
    frame, file = _load(source, plan)
    types = source.data.dtypes.items() if isinstance(source.data, pd.DataFrame) else ()
    pandas_types = {source.rename.get(str(label), str(label)): dtype for label, dtype in types}
    part = Part(replace(source, data=None), _select(frame, source, plan), file, pandas_types)
    part = part.with_columns(*(_without_codes(part.frame[name], source, plan) for name in part.columns))
    for name in dict.fromkeys([*source.recode, *source.bands]):
        part = part.with_columns(*_relabel(part.frame[name], source))
    if file:
        _refuse_strays(part, file)
    for name in source.units:
        part = _convert(part, name, plan)
    if source.weights and len(part.frame):
        # With a mean of 1 in each source, a survey counts by its rows and not by its population.
        with naming(source.label):
            part = part.with_columns(pl.Series(WEIGHT, row_weights(part.frame[source.weights])))
    return read_times(part, plan)


def _load(source: Source, plan: Plan) -> tuple[pl.DataFrame, TableFile | None]:
    data = source.data
    if data is None:
        raise ImpuganError(
            f"Source {source.name!r} has no data. Name its file:" + spec_lines(source.name, path="a.csv")
        )
    if isinstance(data, str | os.PathLike):
        settings = FileSpec.from_mapping(source.file or {}, f"'file' of {source.label}")
        file = read_table(data, _reading_spec(source, plan), settings)
        return file.as_values(file.frame).cells, file  # a word among numbers comes back as text
    if isinstance(data, pd.DataFrame):
        data = data.reset_index([name for name in data.index.names if name is not None and name not in data])
    return frames.to_polars(data), None


def _refuse_strays(part: Part, file: TableFile) -> None:
    """A word among numbers or dates that no setting explained would turn its column into labels."""
    for typed in file.frame:
        name = part.source.rename.get(typed.name, typed.name)
        if typed.dtype != pl.String and name in part.columns and name not in part.source.recode:
            cells = part.frame[name]
            if cells.dtype == pl.String:
                unread = typed.gather(part.frame[ROW]).is_null().to_numpy()
                strays = cells.filter(unread & ~quantities.not_a_value(cells))
                if words := strays.drop_nulls().unique(maintain_order=True).head(6).to_list():
                    raise ImpuganError(
                        f"Column {typed.name!r} of {file.name} holds {listing(words)} among its values. Correct "
                        "them, give their meaning under `recode` or `bands`, or declare them as gaps:"
                        + spec_lines(part.name, missing={name: words})
                    )


def _reading_spec(source: Source, plan: Plan) -> Spec:
    """What the reader needs to know of the columns, under the names that they have in the file."""
    old = {new: old for old, new in source.rename.items()}
    columns = {}
    for name in {*plan.spec.columns, *source.missing} - {EVERY_COLUMN}:
        declared, codes = plan.spec.column(name), _codes(name, source, plan)
        columns[old.get(name, name)] = ColumnSpec(
            kind=None if name in {*source.recode, *source.bands, *source.units} else declared.kind,
            missing=tuple(codes) if name in source.missing or declared.missing is not None else None,
            format=declared.format,
        )
    return Spec(columns=columns)


def _select(frame: pl.DataFrame, source: Source, plan: Plan) -> pl.DataFrame:
    """The wanted rows and columns, renamed. `where`, `keep` and `drop` may use old or new names."""
    _check_names(source, frame.columns, "rename")
    columns = {name: source.rename.get(name, name) for name in frame.columns}
    old = {name: name for name in columns} | {new: name for name, new in columns.items()}
    _check_names(source, list(old), "keep", "drop", "where")
    wanted = np.ones(len(frame), dtype=bool)
    for name, values in source.where.items():
        wanted &= _holds(frame[old[name]], as_list(values))
    needed = [*source.keep, *source.key, *plan.key, source.weights, source.time or plan.time]
    kept = {old.get(str(name)) for name in needed} if source.keep else set(columns)
    columns = {
        name: new for name, new in columns.items() if name in kept - {old[name] for name in source.drop}
    }
    names = [*columns.values(), *source.constants]
    if repeated := {name for name in names if names.count(name) > 1}:
        raise ImpuganError(f"In {source.label}, two columns would be named {listing(repeated)}. Rename one.")
    if plan.source_column in names:
        raise ImpuganError(
            f"Source {source.name!r} has a column {plan.source_column!r}, the name of the one that says where "
            "each row came from. Choose another name for that one:" + spec_lines(source="came_from")
        )
    _check_names(source, names, "key", "missing", "units", "recode", "bands", "weights", "time", "aggregate")
    constants = [
        pl.repeat(value, len(frame), eager=True).alias(name) for name, value in source.constants.items()
    ]
    selected = pl.DataFrame([*(frame[name].alias(new) for name, new in columns.items()), *constants])
    return selected.with_row_index(ROW).filter(wanted[: len(selected)])


def _check_names(source: Source, names: list[str], *settings: str) -> None:
    for setting in settings:
        for name in as_list(getattr(source, setting)):
            if name not in names and name != EVERY_COLUMN:
                raise unknown("column", name, dict.fromkeys(names), f"{setting!r} of {source.label}")


def _codes(name: str, source: Source, plan: Plan) -> list[Any]:
    own = [code for key in (name, EVERY_COLUMN) for code in as_list(source.missing.get(key))]
    return own + list(plan.spec.column(name).missing or ())


def _holds(series: pl.Series, values: list[Any]) -> np.ndarray:
    return Column(series.name, "text", missing=tuple(values)).gaps(series) & series.is_not_null().to_numpy()


def _without_codes(series: pl.Series, source: Source, plan: Plan) -> pl.Series:
    if not (codes := _codes(series.name, source, plan)):
        return series
    coded = pl.Series(_holds(series, codes))
    cleared = pl.select(pl.when(~coded).then(series).alias(series.name)).to_series()
    was_text_for_its_codes = coded.any() and plan.spec.column(series.name).kind is None
    return _as_numbers_if_all_are(cleared) if was_text_for_its_codes else cleared


def _as_numbers_if_all_are(series: pl.Series) -> pl.Series:
    if series.dtype != pl.String or series.str.contains(r"^0\d").any():
        return series
    typed = (series.cast(dtype, strict=False) for dtype in (pl.Int64, pl.Float64))
    return next((numbers for numbers in typed if numbers.count() == series.count()), series)


def _relabel(series: pl.Series, source: Source) -> list[pl.Series]:
    """The recoded values, and the limits of those cells that a coarser label leaves open."""
    name, text = series.name, as_text(series)
    labels = text.drop_nulls().unique(maintain_order=True).to_list()
    bands = declared_bands(source.bands.get(name, {}), labels, f"{name!r} in {source.label}")
    meanings = {text_of(label): {"low": low, "high": high} for label, (low, high) in bands.items()}
    meanings |= {
        text_of(old): _meaning(new, name, source) for old, new in source.recode.get(name, {}).items()
    }
    meanings = {fold(label): meaning for label, meaning in meanings.items()} | meanings
    meant = [meanings.get(label, meanings.get(fold(label), label)) for label in labels]
    exact = [None if isinstance(meaning, dict) else meaning for meaning in meant]
    values = pl.Series(name, [value if value is None else text_of(value) for value in exact], dtype=pl.String)
    targets = [value for label, value in zip(labels, exact) if value is not None and value is not label]
    if name in source.bands or all(isinstance(value, numbers.Real) for value in targets):
        is_boolean = targets and set(values.drop_nulls()) <= {"true", "false"}
        values = (values == "true") if is_boolean else _as_numbers_if_all_are(values)
    if name in source.bands and values.dtype == pl.String:
        strays = values.filter(values.cast(pl.Float64, strict=False).is_null()).drop_nulls()
        raise ImpuganError(
            f"Column {name!r} of {source.label} holds {listing(strays, 5)}, whose ends aren't known. Give each "
            "band's ends, or list the label under `missing`:"
            + spec_lines(source.name, bands={name: {strays.first(): [18, 29]}})
        )
    positions = text.replace_strict(labels, range(len(labels)), default=None, return_dtype=pl.UInt32)
    limits = pl.Series(limit_of(name), [m if isinstance(m, dict) else None for m in meant], dtype=LIMIT)
    if not targets and series.dtype != pl.String:  # only coarser labels, so the others keep their type
        recoded = pl.select(pl.when(limits.gather(positions).is_null()).then(series).alias(name)).to_series()
        values = (
            recoded if values.dtype != pl.String and series.dtype.is_numeric() else values.gather(positions)
        )
    else:
        values = values.gather(positions)
    return [values, limits.gather(positions)] if limits.count() else [values]


def _meaning(new: Any, name: str, source: Source) -> Any:
    """A new label as it is, or a list of several as a limit."""
    choices = as_list(new)
    if isinstance(new, Mapping) or (not choices and new is not None):
        raise ImpuganError(f"In {source.label}, recode {name!r} to a label or a list of labels, not {new!r}.")
    if len(choices) <= 1:
        return choices[0] if choices else None
    levels = [text_of(choice) for choice in choices]
    ends = quantities.to_numbers(pl.Series(levels))
    return {"levels": levels} | ({} if np.isnan(ends).any() else {"low": ends.min(), "high": ends.max()})


def _convert(part: Part, name: str, plan: Plan) -> Part:
    where, series = f"{name!r} in {part.source.label}", part.frame[name]
    scale, offset, _ = declared_conversion(part.source.units[name], plan.units.get(name), where)
    if (scale, offset) == (1, 0):
        return part
    values = pl.Series(name, quantities.to_numbers(series)).fill_nan(None)
    if len(strays := series.filter(values.is_null()).drop_nulls().unique(maintain_order=True)):
        raise ImpuganError(
            f"Can't convert {where}: it holds {listing(strays, 3)}. List such labels under `missing` or `bands`."
        )

    def converted(numbers: pl.Series) -> pl.Series:
        finite = numbers.is_finite()
        return (
            (numbers * scale + offset)
            .round(10 - min(0, math.floor(math.log10(abs(scale)))))
            .zip_with(finite.fill_null(True), numbers * scale)
        )

    stays_whole = series.dtype.is_integer() and float(scale).is_integer() and float(offset).is_integer()
    part = part.with_columns(cast(converted(values), pl.Int64 if stays_whole else pl.Float64))
    if limit_of(name) in part.frame:
        limits = part.frame[limit_of(name)]
        low, high = (converted(limits.struct[end]) for end in ("low", "high")[:: 1 if scale > 0 else -1])
        band = pl.struct(low=low, high=high, levels=pl.lit(None, pl.List(pl.String)))
        part = part.with_columns(pl.when(limits.is_not_null()).then(band).alias(limits.name))
    slack = abs(scale) * quantities.number_step(values.drop_nulls().to_numpy()) / 2
    return replace(part, slack=part.slack | {name: slack})
