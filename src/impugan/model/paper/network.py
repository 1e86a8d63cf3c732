"""The generator G of Algorithm 1 and its activation."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate

import torch
from torch import Tensor, nn

from impugan.model.critic import seeded_linear
from impugan.model.paper.settings import Settings
from impugan.model.paper.transformer import Transformer

_LOG_FLOOR = -30.0  # Smaller probabilities would become denormal numbers, which are slow.


class Network(nn.Module):
    """From noise and a condition to logits. Each residual block appends its output to its input."""

    def __init__(self, transformer: Transformer, settings: Settings, generator: torch.Generator) -> None:
        super().__init__()
        widths = list(accumulate(settings.generator_layers, initial=settings.noise + len(transformer.seen)))
        self.blocks = nn.ModuleList(
            nn.Sequential(
                seeded_linear(inputs, outputs, generator),
                nn.BatchNorm1d(outputs, device=generator.device),
                nn.ReLU(inplace=True),
            )
            for inputs, outputs in zip(widths, settings.generator_layers)
        )
        self.output = seeded_linear(widths[-1], transformer.width, generator)

    def forward(self, noise: Tensor, conditions: Tensor) -> Tensor:
        parts = [noise, conditions]
        for block in self.blocks:
            parts.append(block(torch.cat(parts, dim=1)))
        return self.output(torch.cat(parts, dim=1))


class Spans:
    """Softmax over every one-hot span of a vector at once."""

    def __init__(self, sizes: Sequence[int], device: torch.device) -> None:
        self.width = sum(sizes)
        self._owner = torch.repeat_interleave(torch.tensor(sizes)).to(device)
        self._members = nn.functional.one_hot(self._owner, len(sizes)).float()

    def log_softmax(self, logits: Tensor) -> Tensor:
        shifted = logits - self._top(logits)
        return shifted - (shifted.clamp(min=_LOG_FLOOR).exp() @ self._members).log() @ self._members.T

    def activate(self, logits: Tensor, settings: Settings, generator: torch.Generator) -> Tensor:
        """Gumbel-softmax on the spans and tanh on the offsets.

        Hard sampling: in a share of the rows the top entry of each span is set to 1 and the others
        to 0, while the gradient stays that of the soft values.
        """
        scores, offsets = logits.tensor_split([self.width], dim=1)
        uniforms = torch.rand(len(logits), self.width + 1, generator=generator, device=logits.device)
        scores = (scores - (-uniforms[:, 1:].clamp(min=1e-20).log()).log()) / settings.temperature
        soft = self.log_softmax(scores).clamp(min=_LOG_FLOOR).exp()
        override = ((scores == self._top(scores)).float() - soft.detach()) * (
            uniforms[:, :1] < settings.hard_share
        )
        return torch.cat([soft + override, offsets.tanh()], dim=1)

    def condition_loss(self, logits: Tensor, conditions: Tensor) -> Tensor:
        """The cross-entropy of each requested level, summed within a row and averaged over rows."""
        chances = self.log_softmax(logits[:, : self.width])[:, : conditions.shape[1]]
        return -(chances * conditions).sum() / len(logits)

    def _top(self, scores: Tensor) -> Tensor:
        """The greatest score of each entry's span."""
        owner = self._owner.expand_as(scores)
        tops = scores.new_full((len(scores), self._members.shape[1]), -torch.inf)
        return tops.scatter_reduce_(1, owner, scores.detach(), "amax").gather(1, owner)
