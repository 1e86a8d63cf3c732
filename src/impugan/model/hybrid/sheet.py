"""The network's view of a matrix that is being filled."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import torch

from impugan.model.hybrid.conditional import Conditional
from impugan.model.hybrid.context import Context
from impugan.model.hybrid.heads import conditional
from impugan.model.hybrid.neighbours import View
from impugan.model.hybrid.network import Network

# Float32 products round differently at different shapes, which could flip a draw. The trunk
# therefore always takes this many rows, and what comes before and after it is in float64.
_TILE = {"cpu": 256, "cuda": 4096}


@dataclass(frozen=True)
class Look:
    """What one member makes of some rows."""

    context: Context
    member: Network
    inputs: np.ndarray
    hints: torch.Tensor
    hidden: torch.Tensor

    def conditional(self, column: int, rows: np.ndarray) -> Conditional:
        index = torch.from_numpy(rows).to(self.hidden.device)
        hidden, hints = self.hidden.index_select(0, index), self.hints.index_select(0, index)
        return conditional(self.member, self.context.layout.slots[column], hidden, hints)


class Sheet:
    """Keeps the features of the rows `block` of `values` up to date. Its methods take places in the block."""

    def __init__(self, context: Context, values: np.ndarray, block: np.ndarray, view: View | None) -> None:
        self.context, self.values, self.block, self.view = context, values, block, view
        self.cells = np.asfortranarray(values[block])
        self.scores = context.layout.scores(self.cells)
        self.features = context.layout.features(self.cells, self.scores)

    def write(self, column: int, places: np.ndarray, values: np.ndarray) -> None:
        slot = self.context.layout.slots[column]
        self.values[self.block[places], column] = self.cells[places, column] = values
        self.scores[places, column] = scores = slot.scores(values)
        self.features[places, slot.inputs] = slot.features(values, scores)
        if self.view:
            self.view.update(column, self.block[places], scores)

    def looks(self, members: list[Network], places: np.ndarray, visible: np.ndarray) -> list[Look]:
        context, device = self.context, self.context.mean.device
        features = self.features[places]
        for column in np.flatnonzero((visible == np.isnan(self.cells[places])).any(axis=0)):
            features[~visible[:, column], context.layout.slots[column].inputs] = 0
        nearby = self.view.describe(self.block[places], visible) if self.view else None
        parts = (torch.from_numpy(part).to(device) for part in (features, self.scores[places], visible))
        inputs, hints = context.assemble(*parts, nearby)  # type: ignore[call-arg, arg-type]
        size = _TILE[device.type]
        tiles = list(inputs.split(size))
        tiles[-1] = torch.nn.functional.pad(tiles[-1], (0, 0, 0, size - len(tiles[-1])))
        return [
            Look(
                context,
                member,
                inputs.cpu().numpy(),
                hints,
                torch.cat([member.trunk(tile)[0] for tile in tiles]),
            )
            for member in members
        ]
