"""One column's distribution in some rows, cut down to the values that each cell allows."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri

from impugan.encoding.cells import Allowed
from impugan.encoding.margins import Scale
from impugan.model.hybrid.layout import Slot

_NODES = (np.arange(24) + 0.5) / 24


@dataclass(frozen=True)
class Conditional:
    """Each row has logits for the column's atoms and then for its normal components of scores."""

    slot: Slot
    logits: np.ndarray
    centres: np.ndarray
    scales: np.ndarray

    def draw(self, allowed: Allowed, uniforms: np.ndarray) -> np.ndarray:
        """One value a row, from three uniform numbers a row."""
        odds, below, mass = self._cut(allowed)
        totals = np.cumsum(odds, axis=1)
        choice = (totals < uniforms[:, :1] * totals[:, -1:]).sum(axis=1)
        atoms = self.slot.atoms
        values = np.append(atoms, np.nan)[choice.clip(max=len(atoms))]
        rows = np.flatnonzero(choice >= len(atoms))
        if len(rows):
            cell = rows, choice[rows] - len(atoms)
            scores = self.centres[cell] + self.scales[cell] * ndtri(below[cell] + mass[cell] * uniforms[rows, 1])
            values[rows] = self._scale.value(scores)
        return self.finish(np.where(totals[:, -1] > 0, values, np.nan), allowed, uniforms[:, 2])

    def summary(self, allowed: Allowed) -> np.ndarray:
        """The chance of each level, or a number's mean as a single column. These average over members."""
        odds, below, mass = self._cut(allowed)
        with np.errstate(invalid="ignore"):
            chances = odds / odds.sum(axis=1, keepdims=True)
        if not isinstance(self.slot.margin, Scale):
            return chances
        atoms = self.slot.atoms
        means = chances[:, : len(atoms)] @ atoms
        cut = allowed.narrowed.any()
        for part in range(self.centres.shape[1]):
            nodes = ndtri(below[:, [part]] + mass[:, [part]] * _NODES if cut else _NODES)
            values = self._scale.value(self.centres[:, [part]] + self.scales[:, [part]] * nodes)
            means += chances[:, len(atoms) + part] * values.mean(axis=1)
        return means[:, None]

    def best(self, summary: np.ndarray, allowed: Allowed) -> np.ndarray:
        if isinstance(self.slot.margin, Scale):
            values = summary[:, 0]
        else:
            values = np.where(np.isnan(summary[:, 0]), np.nan, summary.argmax(axis=1))
        return self.finish(values, allowed, np.full(len(values), 0.5))

    def finish(self, values: np.ndarray, allowed: Allowed, uniforms: np.ndarray) -> np.ndarray:
        if isinstance(self.slot.margin, Scale):
            values = self.slot.margin.settle(values, allowed, uniforms)
        return values if allowed.skip is None else np.where(allowed.skip, np.nan, values)

    @property
    def _scale(self) -> Scale:
        assert isinstance(self.slot.margin, Scale)
        return self.slot.margin

    def _cut(self, allowed: Allowed) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The odds left to each choice, and the part of each component that is below and inside the range."""
        odds = np.exp(self.logits)
        below, mass = np.zeros_like(self.centres), np.ones_like(self.centres)
        atoms, rows = self.slot.atoms, np.flatnonzero(allowed.narrowed)
        if not len(rows):
            return odds, below, mass
        allowed = allowed[rows]
        open_atoms = (atoms >= allowed.low[:, None]) & (atoms <= allowed.high[:, None])
        odds[rows, : len(atoms)] *= open_atoms if allowed.levels is None else open_atoms & allowed.levels
        if self.centres.shape[1]:
            ends = self._scale.score_range(allowed)
            low, high = (ndtr((end[:, None] - self.centres[rows]) / self.scales[rows]) for end in ends)
            below[rows], mass[rows] = low, np.where(high - low > 1e-13, high - low, 0)
            odds[rows, len(atoms) :] *= mass[rows]
        return odds, below, mass
