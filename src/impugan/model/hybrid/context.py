"""What the network is told beyond a row's own cells."""

from __future__ import annotations

from dataclasses import dataclass

import torch

from impugan.model.hybrid.copula import conditional_means
from impugan.model.hybrid.layout import Layout
from impugan.model.hybrid.network import X


@dataclass(frozen=True)
class Context:
    layout: Layout
    mean: torch.Tensor
    covariance: torch.Tensor

    @property
    def inputs(self) -> int:
        return self.layout.inputs + len(self.layout.ordered)

    hints = 1

    def assemble(
        self, features: torch.Tensor, scores: torch.Tensor, known: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """The network's inputs, and its hints: rows by curves by hints."""
        layout = self.layout
        known = known[:, layout.ordered].to(scores.dtype)
        mean = self.mean.to(scores)
        guesses = conditional_means(self.covariance.to(scores), scores[:, layout.ordered] - mean, known)
        guesses = torch.addcmul(guesses, mean, 1 - known).clamp_(-5, 5).float() * X.get("copula", 1)
        hints = guesses[:, [layout.slots[column].ordered for column in layout.curves], None]
        return torch.cat([features, guesses], dim=1), hints
