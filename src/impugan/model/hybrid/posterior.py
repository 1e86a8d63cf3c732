"""Correct the network with a small Bayesian regression for each column, and draw its coefficients anew
for each completion.

A network that stops early leaves slopes too flat, and a fixed network hides what isn't known about
them. Either would make pooled intervals wrong. So each column's residuals are regressed on the other
columns: the estimate lessens the bias, and its sampling distribution supplies the missing variance.
"""

from __future__ import annotations

from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np
import torch
from scipy.special import ndtri

from impugan.model import noise
from impugan.model.hybrid.conditional import Conditional
from impugan.model.hybrid.network import Network
from impugan.model.hybrid.sheet import Sheet

_FEWEST_ROWS = 3
_THINNED_ROWS = 0.4
_NEARLY_ALL = 0.75
_MOST_TERMS = 48
_MOST_INTERACTING = 5
_ROWS_A_TERM = 8
_CHEAP_TERMS_A_ROW = 0.05
# The prior precision of all the terms together.
_NUMBER_PRIOR, _LEVEL_PRIOR = 0.25, 0.7
_BARELY_SPANNED = 0.03


@dataclass(frozen=True)
class Correction:
    """One column's regression. Each term is a product of two factors: 1, or a standardised input.

    `means` is members by terms by outcomes, where an outcome is a level or a number's score.
    `spreads` is the posterior's standard deviation along each of its `axes`, for each outcome.
    """

    inputs: np.ndarray
    centre: np.ndarray
    scale: np.ndarray
    pairs: np.ndarray
    means: np.ndarray
    axes: np.ndarray
    spreads: np.ndarray
    typical_variance: np.ndarray
    scale_error: np.ndarray

    def apply(
        self, conditional: Conditional, inputs: np.ndarray, member: int, seed: int | None
    ) -> Conditional:
        """With a seed the coefficients are one draw from the posterior, and without one its mean."""
        coefficients, widening = self.means[member], 1.0
        if seed is not None:
            normal = ndtri(noise.uniform(np.array([seed], dtype=np.uint64), 0, self.spreads.size + 1)[0])
            coefficients = coefficients + self.axes @ (self.spreads * normal[1:].reshape(self.spreads.shape))
            widening = float(np.exp(self.scale_error[0] * normal[0]))
        terms = _terms((inputs - self.centre) / self.scale, self.pairs)
        return conditional.tilted((terms @ coefficients).clip(-4, 4), self.typical_variance[0], widening)

    @classmethod
    def fit(
        cls,
        candidates: np.ndarray,
        inputs: np.ndarray,
        conditionals: list[Conditional],
        values: np.ndarray,
        weights: np.ndarray,
        share: float,
    ) -> Correction:
        """From the plain `inputs` at places `candidates`, and each member's view of observed `values`.

        These rows are a `share` of all those in which the column is observed.
        """
        rows, is_number = len(values), conditionals[0].slot.curve is not None
        expected, residuals, variance = _residuals(conditionals, values)
        typical = variance.mean(axis=0)
        centre, scale = inputs.mean(axis=0), inputs.std(axis=0)
        chosen = _most_related((inputs - centre) / (scale + 1e-9), scale, expected)
        centre, scale = centre[chosen], np.maximum(scale[chosen], 0.2)
        pairs = _pairs(len(chosen), rows)
        terms = _terms((inputs[:, chosen] - centre) / scale, pairs)
        if is_number:
            residuals = (residuals / np.sqrt(variance + typical)).clip(-4, 4)
            row_information = variance / (variance + typical)
            information = np.clip((residuals**2).mean(axis=(0, 1)) / row_information.mean(), 0.3, 3)
        else:
            shares = expected.mean(axis=0).clip(1e-6, 1 - 1e-6)
            row_information, information = (
                np.ones((rows, 1)),
                np.maximum(typical / (1 - shares), 0.3 * shares),
            )
        weights = weights[:, None] / (weights.mean() or 1)
        gram, scores = terms.T @ (terms * weights * row_information), terms.T @ (residuals * weights)
        prior = len(pairs) * (_NUMBER_PRIOR if is_number else _LEVEL_PRIOR)
        support = np.array([rows]) if is_number else rows * np.minimum(1, 4 * shares * (1 - shares))
        # The network saw every row, so a step fitted to a sample of them is noise unless it proves otherwise.
        trusted = support if share > _NEARLY_ALL else np.full_like(support, 1)
        means = _shrunk_estimates(gram, scores, information, prior, trusted, [1, 1 + len(chosen), len(pairs)])
        if not is_number:
            # A level found mostly in a few kinds of row is far stiffer there than on average.
            stiffness = (weights * variance * (terms @ means) ** 2).sum(axis=1) + prior * (means**2).sum(
                axis=1
            )
            means *= ((means * scores).sum(axis=1) / (stiffness + 1e-12)).clip(0, 1)[:, None]
        sizes, axes = np.linalg.eigh(gram)
        sizes = sizes.clip(min=0)[:, None]
        design_effect = max(1.0, float((weights**2).mean()))
        # Residuals larger than the network expects mean less information, not more.
        information = np.minimum(information, 1 / information)
        variances = _spanned(sizes, gram) * design_effect / (sizes * information / share + prior)
        if not is_number:
            # A level with fewer rows than there are terms can't support their noise either.
            variances /= 1 + (2 * (len(pairs) - 1) / (support / share + 1)) ** 2
            # Noise in a logit would raise a rare level's share.
            means[:, 0] -= (sizes * variances).sum(axis=0) / rows * (0.5 - shares)
        error = np.array([np.sqrt(share / (2 * rows + 8))])
        return cls(
            candidates[chosen], centre, scale, pairs, means, axes, np.sqrt(variances), typical[:1], error
        )


@torch.inference_mode()
def fit_corrections(
    sheet: Sheet, values: np.ndarray, network: Network, weights: np.ndarray
) -> dict[int, Correction]:
    """A correction for each column, from the rows of the sheet in which `values` has it."""
    observed = ~np.isnan(values[sheet.block])
    shares = observed.sum(axis=0) / np.maximum((~np.isnan(values)).sum(axis=0), 1)
    plan, corrections, rng = sheet.plan, {}, np.random.default_rng(0)
    drawn = ~observed & ~np.isnan(sheet.cells)
    for columns in plan.together(plan.order(0)):
        columns = [column for column in columns if observed[:, column].sum() >= _FEWEST_ROWS]
        places = np.flatnonzero(observed[:, columns].any(axis=1))
        if not columns:
            continue
        hidden = plan.apart[columns[0]].copy()
        hidden[plan.source] = plan.foreign[columns[0]].any()
        hiding = _as_when_drawn(drawn, columns[0], len(places), rng)
        hiding[:, [*columns, *np.flatnonzero(hidden)]] = True
        looks = sheet.looks(network.each_member(), places, columns[0], hiding)
        usable = np.flatnonzero(~hidden[sheet.context.plain_owners])
        inputs = looks[0].plain[:, usable]
        for column in columns:
            among = np.flatnonzero(observed[places, column])
            views, cells = [look.conditional(column, among) for look in looks], places[among]
            corrections[column] = Correction.fit(
                usable,
                inputs[among],
                views,
                sheet.cells[cells, column],
                weights[sheet.block[cells]],
                shares[column],
            )
    return corrections


def _as_when_drawn(drawn: np.ndarray, column: int, count: int, rng: np.random.Generator) -> np.ndarray:
    """Cells to hide in `count` rows, so that the regression meets rows like those it will be used on.

    Where gaps have a pattern and were `drawn`, half of the rows get the gaps of a row that lacked `column`.
    Hiding others could hide what decides the gaps. With no pattern, some rows are thinned at random.
    """
    if not drawn.any():
        rates = rng.random((count, 1)) * (rng.random((count, 1)) < _THINNED_ROWS)
        return rng.random((count, drawn.shape[1]), dtype=np.float32) < rates
    patterns = drawn[drawn[:, column]]
    if not len(patterns):
        return np.zeros((count, drawn.shape[1]), dtype=bool)
    return patterns[rng.integers(len(patterns), size=count)] & (rng.random((count, 1)) < 0.5)


def _residuals(
    conditionals: list[Conditional], values: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Expected outcomes and their variance, averaged over the members, and each member's residuals."""
    slot = conditionals[0].slot
    if slot.curve is None:
        expected = np.stack([conditional.chances() for conditional in conditionals])
        outcomes = slot.atom_positions(values)[:, None] == np.arange(len(slot.atoms))
        variance = expected * (1 - expected)
    else:
        expected, variance = np.stack([conditional.moments() for conditional in conditionals], axis=1)
        outcomes = np.stack([conditional.expected_scores(values)[:, None] for conditional in conditionals])
    return expected.mean(axis=0), outcomes - expected, variance.mean(axis=0) + 1e-12


def _most_related(standard: np.ndarray, scale: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """The inputs that vary most with the prediction, as many as the rows can support."""
    strength = np.abs(standard.T @ (expected - expected.mean(axis=0))).max(axis=1, initial=0)
    varied = np.flatnonzero(scale > 1e-3)
    return varied[np.argsort(-strength[varied], kind="stable")][: min(_MOST_TERMS - 1, len(standard) // 4)]


def _pairs(factors: int, rows: int) -> np.ndarray:
    """The constant, each factor, and as many products of the leading factors as there is room for."""
    main = [(0, factor) for factor in range(factors + 1)]
    products = sorted(
        combinations_with_replacement(range(1, min(factors, _MOST_INTERACTING) + 1), 2), key=max
    )
    room = min(_MOST_TERMS, rows // _ROWS_A_TERM) - len(main)
    return np.array(main + products[: max(0, room)])


def _terms(standard: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    factors = np.ones((standard.shape[1] + 1, len(standard)))
    factors[1:] = standard.T.clip(-4, 4)
    return (factors[pairs[:, 0]] * factors[pairs[:, 1]]).T


def _spanned(sizes: np.ndarray, gram: np.ndarray) -> np.ndarray:
    """Near 0 for a direction in which the terms hardly vary, and 1 for the others.

    Rows with other gaps do move in such a direction, and a loose coefficient would throw them far off.
    """
    return sizes**2 / (sizes**2 + (_BARELY_SPANNED * gram[0, 0]) ** 2 + 1e-30)


def _shrunk_estimates(
    gram: np.ndarray,
    scores: np.ndarray,
    information: np.ndarray,
    prior: float,
    rows: np.ndarray,
    nested: list[int],
) -> np.ndarray:
    """A Newton step for each of the nested sets of terms.

    `rows` is the number that bear on each outcome. What a set adds is kept whole where it costs little noise
    or clearly isn't noise, and shrunk otherwise.
    """
    kept, previous = np.zeros_like(scores), np.zeros_like(scores)
    for size, added in zip(nested, np.diff([0, *nested])):
        sizes, axes = np.linalg.eigh(gram[:size, :size])
        curvature = sizes.clip(min=0)[:, None] * np.maximum(information, 1e-9)
        estimate = np.zeros_like(scores)
        estimate[:, :size] = axes @ (
            axes.T @ scores[:, :size] * _spanned(sizes[:, None], gram) / (curvature + prior)
        )
        change = estimate - previous
        evidence = float((change * scores).sum(axis=(1, 2)).mean())
        chance = added * max(1, scores.shape[2] - 1)
        cheap = 1 / (1 + (size / rows / _CHEAP_TERMS_A_ROW) ** 2)
        kept += change * np.maximum(cheap, 1 - chance / max(evidence, 1e-9))
        previous = estimate
    return kept
