"""Train a team of members: hide some of each row's observed cells, and score those."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np
import torch

from impugan.model import noise
from impugan.model.generator import Rows, Training
from impugan.model.hybrid import drawing
from impugan.model.hybrid.context import Context
from impugan.model.hybrid.heads import Likelihood, Targets, starting_logits
from impugan.model.hybrid.network import Network, X
from impugan.model.hybrid.optimiser import Optimiser
from impugan.model.hybrid.recipe import Recipe


def train(context: Context, rows: Rows, recipe: Recipe, training: Training):
    layout, device = context.layout, training.device
    generator = torch.Generator(device).manual_seed(training.seed)
    rand = lambda *shape: torch.rand(*shape, generator=generator, device=device)
    n, d = rows.values.shape
    network = Network.start(layout, context.inputs, context.hints, recipe, generator)
    network.weights["choices_bias"] += torch.tensor(np.concatenate([starting_logits(s) for s in layout.slots])).float()
    average = Network({k: w.clone() for k, w in network.weights.items()})
    best = Network({k: w.clone() for k, w in network.weights.items()})
    for w in network.weights.values():
        w.requires_grad_()
    optimiser = Optimiser(network.weights, recipe.weight_decay)
    likelihood = Likelihood(layout, device)
    targets = Targets.of(layout, rows.values, device)
    observed = torch.from_numpy(~np.isnan(rows.values))
    owners = torch.from_numpy(layout.input_owners)

    def load(values):
        f, s = layout.encode(values)
        return torch.from_numpy(f), torch.from_numpy(s).float(), torch.from_numpy(~np.isnan(values))

    features, scores, present = load(rows.values)
    M = recipe.members
    share = X.get("held", 0.05 if M == 1 else 0.1)
    fold = (torch.randperm(n, generator=generator) / (share * n)).long()
    held = fold == torch.arange(M)[:, None]
    weight = (~held).float()
    if X.get("boot"):
        weight = weight * (1 - X["boot"] - X["boot"] * rand(M, n).log())
    trainable = (weight.sum(0) > 0).nonzero()[:, 0]

    def examples(index, reveal):
        k = len(index)
        rate = X.get("lo", 0.1) + (X.get("hi", 0.6) - X.get("lo", 0.1)) * rand(k, 1)
        rate = torch.where(rand(k, 1) < 0.1, rand(k, 1).sqrt(), rate)
        u = rand(k, d)
        obs = observed[index]
        scored = obs & (u < rate)
        known = (obs & ~scored) | (present[index] & ~obs & (u >= rate) & (rand(k, 1) < reveal))
        inputs, hints = context.assemble(features[index] * known.float()[:, owners], scores[index], known)
        return index, inputs, hints, scored

    vi = held.any(0).nonzero()[:, 0]
    vi = vi.repeat(max(1, 1500 // len(vi)))[:4000]
    val = examples(vi, 0)
    vt = targets[vi]
    vw = held[:, vi, None] * val[3]
    best_loss = torch.full((M,), math.inf)
    history = []
    B = recipe.batch
    POOL = max(1, 4096 // B)
    queue = trainable[:0]
    inner = network.weights["down0"].shape[1] if recipe.blocks else 1
    size = recipe.blocks * M * B * inner
    keeps = (rand(2 * size) >= recipe.dropout) / (1 - recipe.dropout) if recipe.dropout else None
    rng = np.random.default_rng(training.seed)
    refresh = [int(s * recipe.steps) for s in X.get("sem", [0.3, 0.5, 0.7])]
    due = False
    for step in range(recipe.steps):
        due = due or step in refresh
        if step % POOL == 0:
            if due:
                due = False
                filled = drawing.draw(context, average.member(step % M), replace(rows, seeds=noise.mix(rows.seeds, step)), list(rng.permutation(d)))
                features, scores, present = load(filled)
            while len(queue) < POOL * B:
                queue = torch.cat([queue, trainable[torch.randperm(len(trainable), generator=generator)]])
            pool, queue = examples(queue[: POOL * B], X.get("reveal", 0.5)), queue[POOL * B :]
        index, inputs, hints, scored = (p[step % POOL * B :][:B] for p in pool)
        keep = None if keeps is None else keeps[rng.integers(size) :][:size].view(recipe.blocks, M, B, inner)
        logp = likelihood(network, network.trunk(inputs, keep), hints, targets[index], scored)
        w = weight[:, index, None] * scored
        loss = -(logp * w).sum() / (B * d * 0.25)
        loss.backward()
        t = (step + 1) / recipe.steps
        optimiser.step(recipe.learning_rate * min((step + 1) / 15, 1, (1.02 - t) / X.get("decay", 0.6)))
        with torch.no_grad():
            torch._foreach_lerp_(list(average.weights.values()), list(network.weights.values()), min(1, X.get("ema", 10) / (step + 1)))
            if (step + 1) % (recipe.steps // 12) == 0 or t == 1:
                v = -(likelihood(average, average.trunk(val[1]), val[2], vt, val[3]) * vw).sum((1, 2)) / vw.sum((1, 2))
                if v.mean() < best_loss.mean() + X.get("tol", 0.0):
                    best_loss = torch.minimum(v, best_loss) if v.mean() > best_loss.mean() else v
                    for k in best.weights:
                        best.weights[k].copy_(average.weights[k])
                history.append({"step": step + 1, "loss": float(-(logp * w).sum() / w.sum()), "held_out": float(v.mean())})
                training.progress(t)
    return best, history
