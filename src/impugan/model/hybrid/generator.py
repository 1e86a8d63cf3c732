from __future__ import annotations

from dataclasses import asdict, dataclass

import numpy as np
import torch

from impugan.model.hybrid import drawing, copula
from impugan.model.hybrid.context import Context
from impugan.model.hybrid.copula import fit_copula
from impugan.model.hybrid.layout import Layout
from impugan.model.hybrid.network import Network, X
from impugan.model.hybrid.recipe import Recipe
from impugan.model.hybrid.training import train


@dataclass
class HybridGenerator:
    recipe: Recipe
    context: Context
    network: Network
    history: list

    @classmethod
    def fit(cls, margins, rows, training):
        recipe = Recipe.choose(*rows.values.shape, training.effort, training.settings)
        X.clear()
        X.update(recipe.x)
        copula.ITERATIONS = X.get("cg", 8)
        layout = Layout(margins, recipe.bins)
        scores = torch.from_numpy(layout.encode(rows.values)[1][:, layout.ordered]).float()
        known = torch.from_numpy(~np.isnan(rows.values[:, layout.ordered])).float()
        context = Context(layout, *fit_copula(scores, known, torch.Generator().manual_seed(training.seed), X.get("ridge", 2.0)))
        return cls(recipe, context, *train(context, rows, recipe, training))

    def draw(self, rows, number):
        order = np.random.default_rng(number).permutation(rows.values.shape[1]).tolist()
        return drawing.draw(self.context, self.network.member(number % self.network.members), rows, order)

    def best(self, rows):
        return drawing.best(self.context, self.network, rows)

    def state(self):
        arrays = {k: w.numpy() for k, w in self.network.weights.items()}
        return {"recipe": asdict(self.recipe), "history": self.history}, arrays | {"mean": self.context.mean.numpy(), "cov": self.context.covariance.numpy()}

    @classmethod
    def restore(cls, margins, config, arrays, device):
        recipe = Recipe(**config["recipe"])
        t = {k: torch.tensor(a) for k, a in arrays.items()}
        context = Context(Layout(margins, recipe.bins), t.pop("mean"), t.pop("cov"))
        return cls(recipe, context, Network(t), config["history"])
