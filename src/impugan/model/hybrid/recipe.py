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
    teams: int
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
    likelihood_weight: float = 1.0
    critic_weight: float = 0.0
    candidates: int = 1
    x: dict = field(default_factory=dict)

    @classmethod
    def choose(cls, rows: int, columns: int, effort: str, settings: Mapping[str, Any]) -> Recipe:
        if rows < 2500:
            recipe = cls(1, 5, 48, 1, 3, 4, 300, 128, 6e-3, 0.3, 0.1)
        else:
            recipe = cls(1, 1, 128, 2, 6, 16, 700, 512, 5e-3, 0.1, 0.0)
        if effort == "fast":
            recipe = replace(recipe, steps=recipe.steps // 3)
        return replace(recipe, **checked_keys(settings, cls, "`settings`"))
