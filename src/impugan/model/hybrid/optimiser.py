"""Adam in the eigenbasis of each weight matrix's gradients (SOAP, Vyas et al. 2024), for all members."""

from __future__ import annotations

import torch

from impugan.model.hybrid.network import X


class _Side:
    """The running second moment of a matrix's gradients along its rows, and its eigenvectors."""

    def __init__(self, gradient: torch.Tensor) -> None:
        self.moment = gradient @ gradient.mT
        self.basis = torch.eye(gradient.shape[1], device=gradient.device).expand_as(self.moment)


class Optimiser:
    def __init__(self, weights: dict[str, torch.Tensor], decay: float) -> None:
        self.weights = {name: weight for name, weight in weights.items() if weight.numel()}
        self.decay, self.count = decay, 0
        self.first = {name: torch.zeros_like(weight) for name, weight in self.weights.items()}
        self.second = {name: torch.zeros_like(weight) for name, weight in self.weights.items()}
        self.sides: dict = {}

    @torch.no_grad()
    def step(self, rate: float) -> None:
        self.count += 1
        b1, b2 = X.get("b1", 0.9), X.get("b2", 0.99)
        kind = X.get("opt", "soap")
        norm = torch.stack([w.grad.flatten(1).norm(dim=1) for w in self.weights.values()]).norm(dim=0)
        self.usual = norm if self.count == 1 else torch.lerp(self.usual, torch.minimum(norm, 2 * self.usual), 0.1)
        clip = (1.5 * self.usual / (norm + 1e-12)).clamp(max=1)[:, None, None]
        for name, weight in self.weights.items():
            gradient = weight.grad.mul_(clip)
            weight.grad = None
            first, second = self.first[name], self.second[name]
            matrix = not name.endswith("bias")
            if matrix:
                weight.mul_(1 - rate * self.decay)
            if matrix and kind == "muon" and name not in ("choices", "curves"):
                first.lerp_(gradient, 0.05)
                u = torch.lerp(gradient, first, 0.95)
                tall = u.shape[1] > u.shape[2]
                u = u.mT if tall else u
                u = u / (u.flatten(1).norm(dim=1)[:, None, None] + 1e-9)
                for _ in range(5):
                    a = u @ u.mT
                    u = torch.baddbmm(u, torch.baddbmm(a, a, a, beta=-4.775, alpha=2.0315), u, beta=3.4445)
                weight.add_(u.mT if tall else u, alpha=-rate * 0.25 * max(u.shape[1:]) ** 0.5)
                continue
            left = right = None
            if matrix and kind == "soap":
                if name not in self.sides:
                    self.sides[name] = (
                        _Side(gradient) if gradient.shape[1] <= X.get("lmax", 512) else None,
                        _Side(gradient.mT) if gradient.shape[2] <= X.get("rmax", 128) else None,
                    )
                left, right = self.sides[name]
                refresh = self.count in (2, 6, 14) or self.count % X.get("every", 30) == 0
                for side, g, f, s in ((left, gradient, first, second), (right, gradient.mT, first.mT, second.mT)):
                    if side is None:
                        continue
                    if self.count < 15 or self.count % 2 == 0:
                        side.moment.baddbmm_(g, g.mT, beta=0.95, alpha=0.05)
                    if refresh:
                        m = side.moment / (side.moment.diagonal(dim1=1, dim2=2).mean(1)[:, None, None] + 1e-30)
                        basis = torch.linalg.eigh(m + 1e-4 * torch.eye(m.shape[1], device=m.device))[1]
                        turn = basis.mT @ side.basis
                        f.copy_(turn @ f)
                        s.copy_(turn.square() @ s)
                        side.basis = basis
                if left:
                    gradient = left.basis.mT @ gradient
                if right:
                    gradient = gradient @ right.basis
            first.lerp_(gradient, 1 - b1)
            second.mul_(b2).addcmul_(gradient, gradient, value=1 - b2)
            root = second.sqrt()
            update = first / root.add_(root.mean((1, 2), keepdim=True) * X.get("damp", 0.01) + 1e-12)
            if right:
                update = update @ right.basis.mT
            if left:
                update = left.basis @ update
            weight.add_(update, alpha=-rate * (1 - b2**self.count) ** 0.5 / (1 - b1**self.count))
