"""What every team of members is trained on."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from impugan.encoding.margins import Levels, Margin
from impugan.model.generator import Rows, Training
from impugan.model.hybrid.context import Context
from impugan.model.hybrid.copula import fit_copula
from impugan.model.hybrid.layout import Layout
from impugan.model.hybrid.neighbours import Neighbours
from impugan.model.hybrid.network import X
from impugan.model.hybrid.plan import Plan
from impugan.model.hybrid.recipe import Recipe

_MOST_ROWS = 200_000
_MOST_FEATURE_CELLS = 60_000_000


@dataclass(frozen=True)
class Task:
    """`seen` marks the cells known exactly or as a range. Training uses the rows `chosen`."""

    recipe: Recipe
    context: Context
    plan: Plan
    rows: Rows
    seen: np.ndarray
    weights: np.ndarray
    chosen: np.ndarray
    has_ranges: bool

    @classmethod
    def prepare(cls, margins: Sequence[Margin], rows: Rows, training: Training) -> Task:
        values, rng = rows.values, np.random.default_rng(training.seed)
        recipe = Recipe.choose(*values.shape, training.effort, training.settings)
        X.clear(); X.update(recipe.x)
        layout, seen = Layout(margins, recipe.bins), ~np.isnan(values)
        ranges = {column: rows.limits.narrowed(column) for column in range(values.shape[1])}
        ranges = {column: cells for column, cells in ranges.items() if cells is not None}
        for column, cells in ranges.items():
            seen[:, column] |= cells
        chosen = subsample(seen, min(_MOST_ROWS, _MOST_FEATURE_CELLS // layout.inputs), rng)
        cells = values[chosen]
        scores, known = (
            torch.from_numpy(part[:, layout.ordered]).float().to(training.device)
            for part in (layout.scores(cells), ~np.isnan(cells))
        )
        copula = fit_copula(scores, known, torch.Generator(training.device).manual_seed(training.seed))
        neighbours = Neighbours.fit(layout, rows.timeline, values, rng) if rows.timeline else None
        source = None if training.source is None else margins[training.source]
        plan = Plan.fit(values, seen, training.source, source.size if isinstance(source, Levels) else 0)
        weights = np.ones(len(values)) if training.weights is None else training.weights
        return cls(recipe, Context(layout, *copula, neighbours), plan, rows, seen, weights, chosen, bool(ranges))

    def redraws_after(self, checks: int) -> bool:
        """Whether to draw the gaps afresh. Cells known as ranges are learnt from through these draws alone."""
        if self.has_ranges:
            return checks <= 4 or checks % 2 == 0
        return not self.rows.timeline and checks in X.get("sem", (2, 5, 9))


def subsample(seen: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """About `count` rows at random, with more where a column would otherwise be left with few cells."""
    if len(seen) <= count:
        return np.arange(len(seen))
    order = rng.permutation(len(seen))
    scarce = np.flatnonzero(seen[order[:count]].sum(axis=0) < count // 50)
    extra = [order[seen[order, column]][: count // 50] for column in scarce]
    return np.unique(np.concatenate([order[:count], *extra]))
