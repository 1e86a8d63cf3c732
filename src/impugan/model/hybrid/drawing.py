"""Fill a matrix column by column, each draw seeing the cells drawn before it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import torch

from impugan.model import noise
from impugan.model.generator import Rows
from impugan.model.hybrid.conditional import Conditional
from impugan.model.hybrid.context import Context
from impugan.model.hybrid.heads import LOGIT_LIMIT, components
from impugan.model.hybrid.network import Network

# Every product has this many rows, so that it rounds alike whatever batch a row comes in.
_TILE = 128
_CHUNK = 2048


class Sheet:
    """A matrix being filled, with the network's view of it kept up to date."""

    def __init__(self, context: Context, rows: Rows) -> None:
        self.context, self.rows = context, rows
        self.values = rows.values.copy()
        self.features, self.scores = context.layout.encode(self.values)

    def write(self, column: int, rows: np.ndarray, values: np.ndarray) -> None:
        slot = self.context.layout.slots[column]
        self.values[rows, column] = values
        self.scores[rows, column] = scores = slot.scores(values)
        self.features[rows, slot.inputs] = slot.features(values, scores)

    def conditional(self, network: Network, column: int, rows: np.ndarray) -> Conditional:
        slot, device = self.context.layout.slots[column], network.weights["input"].device
        padded = np.resize(rows, -(-len(rows) // _TILE) * _TILE)
        parts = self.features[padded], self.scores[padded], ~np.isnan(self.values[padded])
        inputs, hints = self.context.assemble(*(torch.from_numpy(part).to(device) for part in parts))
        logits, curves = [], []
        size = network.weights["curves"].shape[-1] // max(1, hints.shape[1])
        for tile in inputs.split(_TILE):
            hidden = network.trunk(tile)
            logits.append(network.layer("choices", hidden, slot.choices)[0])
            if slot.curve is not None:
                curves.append(network.layer("curves", hidden, slice(slot.curve * size, (slot.curve + 1) * size))[0])
        logits = torch.cat(logits)[: len(rows)].clamp(-LOGIT_LIMIT, LOGIT_LIMIT).double().cpu().numpy()
        if slot.curve is None:
            return Conditional(slot, logits, np.empty((len(rows), 0)), np.empty((len(rows), 0)))
        more, centres, log_scales = (
            part.cpu().numpy()
            for part in components(torch.cat(curves)[: len(rows)].double(), hints[: len(rows), slot.curve].double())
        )
        return Conditional(slot, np.hstack([logits, more]), centres, np.exp(log_scales))


@torch.inference_mode()
def draw(context: Context, network: Network, rows: Rows, order: list[int]) -> np.ndarray:
    sheet = Sheet(context, rows)
    order = rows.limits.order(order)
    for first in (True, False):
        for column in order:
            gaps = np.flatnonzero(np.isnan(sheet.values[:, column]))
            if first:
                narrowed = rows.limits.narrowed(column)
                if narrowed is None:
                    continue
                gaps = np.intersect1d(gaps, np.flatnonzero(narrowed) if narrowed.dtype == bool else narrowed)
            for start in range(0, len(gaps), _CHUNK):
                chunk = gaps[start : start + _CHUNK]
                allowed = rows.limits.allowed(column, chunk, sheet.values)
                values = sheet.conditional(network, column, chunk).draw(
                    allowed, noise.uniform(rows.seeds[chunk], column, 3)
                )
                sheet.write(column, chunk, values)
    return sheet.values


@torch.inference_mode()
def best(context: Context, network: Network, rows: Rows) -> np.ndarray:
    sheet = Sheet(context, rows)
    values = rows.values.copy()
    for column in rows.limits.order(list(range(values.shape[1]))):
        gaps = np.flatnonzero(np.isnan(values[:, column]))
        for start in range(0, len(gaps), _CHUNK):
            chunk = gaps[start : start + _CHUNK]
            allowed = rows.limits.allowed(column, chunk, values)
            parts = [sheet.conditional(network.member(m), column, chunk) for m in range(network.members)]
            values[chunk, column] = parts[0].best(np.mean([p.summary(allowed) for p in parts], axis=0), allowed)
    return values
