"""The size of the network and the length of its training, from the shape of the data."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from impugan.errors import ImpuganError
from impugan.spec import checked_keys


@dataclass(frozen=True)
class Recipe:
    members: int
    width: int
    blocks: int
    components: int
    bins: int
    steps: int
    batch: int
    learning_rate: float
    weight_decay: float
    dropout: float
    teams: int = 1
    likelihood_weight: float = 1.0
    critic_weight: float = 0.0
    critic_every: int = 8
    x: dict = field(default_factory=dict)

    @classmethod
    def choose(cls, rows: int, columns: int, effort: str, settings: Mapping[str, Any]) -> Recipe:
        if rows < 2500:
            recipe = cls(5, 48, 1, 4, 6, 480, 192, 1e-2, 0.05, 0.1)
        else:
            recipe = cls(1, 96, 2, 8, 16, int(1000 * (rows / 10000) ** 0.4), 512, 8e-3, 0.15, 0.0)
        if effort == "fast":
            recipe = replace(recipe, steps=recipe.steps // 4)
        return replace(recipe, **checked_keys(settings, cls, "`settings`"))
