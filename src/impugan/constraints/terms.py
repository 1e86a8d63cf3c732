"""Interval arithmetic, forwards and backwards.

`span` gives the lowest and highest value that a term can take in each row, or NaN where it can take
none. `demands` gives what its columns must hold for it to have a value in a wanted span.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from impugan.constraints.box import Box, Cells, Demands, all_demands

Span = tuple[Any, Any]


class Node:
    """Part of an expression. `repeated` are the columns that meet themselves in arithmetic, as in x * x."""

    def __init__(self, *children: Node) -> None:
        self.columns: frozenset[int] = frozenset().union(*(child.columns for child in children))
        self.repeated: frozenset[int] = frozenset().union(*(child.repeated for child in children))


class Term(Node):
    def span(self, box: Box) -> Span:
        if id(self) not in box.memo:
            box.memo[id(self)] = self._span(box)
        return box.memo[id(self)]

    def size(self, box: Box) -> Any:
        """The size of the numbers involved, which floating-point error is proportional to."""
        low, high = self.span(box)
        smaller = np.minimum(np.abs(low), np.abs(high))  # a far end must not swamp a near one
        return np.where(np.isfinite(smaller), smaller, 0)

    def _span(self, box: Box) -> Span:
        raise NotImplementedError

    def demands(self, box: Box, low: Any, high: Any) -> Demands:
        raise NotImplementedError


class Arithmetic(Term):
    def __init__(self, *terms: Term) -> None:
        super().__init__(*terms)
        self.terms = terms
        counts = Counter(column for term in terms for column in term.columns)
        self.repeated |= {column for column, count in counts.items() if count > 1}


class Constant(Term):
    def __init__(self, value: float) -> None:
        super().__init__()
        self.value = np.float64(value)

    def _span(self, box: Box) -> Span:
        return self.value, self.value

    def demands(self, box: Box, low: Any, high: Any) -> Demands:
        return {}


class Number(Term):
    """A column of numbers."""

    def __init__(self, column: int) -> None:
        super().__init__()
        self.column, self.columns = column, frozenset({column})

    def _span(self, box: Box) -> Span:
        cells = box.cells[self.column]
        return _only(cells.value, cells.low, cells.high)

    def demands(self, box: Box, low: Any, high: Any) -> Demands:
        return {self.column: Cells(low, high, empty=np.False_)}


class Coded(Number):
    """A column of levels, each standing for one of `numbers`."""

    def __init__(self, column: int, numbers: np.ndarray) -> None:
        super().__init__(column)
        self.numbers = numbers

    def _span(self, box: Box) -> Span:
        cells, order = box.cells[self.column], np.argsort(self.numbers)
        levels, numbers = cells.levels[:, order], self.numbers[order]
        return _only(
            cells.value, numbers[levels.argmax(axis=1)], numbers[::-1][levels[:, ::-1].argmax(axis=1)]
        )

    def demands(self, box: Box, low: Any, high: Any) -> Demands:
        error = 1e-13 * np.abs(self.numbers)
        below, above = self.numbers + error < np.c_[low], self.numbers - error > np.c_[high]
        return {self.column: Cells(empty=np.False_, levels=~(below | above))}


class Sum(Arithmetic):
    """Terms added up, each times a weight that isn't zero."""

    def __init__(self, terms: Sequence[Term], weights: Sequence[float]) -> None:
        super().__init__(*terms)
        self.weights = weights

    def _parts(self, box: Box) -> list[Span]:
        return [_scaled(term.span(box), weight) for term, weight in zip(self.terms, self.weights)]

    def _span(self, box: Box) -> Span:
        return _running_totals(self._parts(box))[-1]

    def size(self, box: Box) -> Any:
        return sum(abs(weight) * term.size(box) for term, weight in zip(self.terms, self.weights))

    def demands(self, box: Box, low: Any, high: Any) -> Demands:
        parts = self._parts(box)
        earlier, later = _running_totals(parts), _running_totals(parts[::-1])[-2::-1]
        wanted = (
            _scaled((low - (before[1] + after[1]), high - (before[0] + after[0])), 1 / weight)
            for before, after, weight in zip(earlier, later, self.weights)
        )
        return all_demands([term.demands(box, *span) for term, span in zip(self.terms, wanted)])


class Product(Arithmetic):
    def _span(self, box: Box) -> Span:
        return _product(*(term.span(box) for term in self.terms))

    def demands(self, box: Box, low: Any, high: Any) -> Demands:
        pairs = self.terms, self.terms[::-1]
        return all_demands([one.demands(box, *_factor((low, high), other.span(box))) for one, other in pairs])


class Quotient(Arithmetic):
    def _span(self, box: Box) -> Span:
        return _quotient(*(term.span(box) for term in self.terms))

    def demands(self, box: Box, low: Any, high: Any) -> Demands:
        above, below = self.terms
        dividend, divisor = _product((low, high), below.span(box)), _factor(above.span(box), (low, high))
        return all_demands([above.demands(box, *dividend), below.demands(box, *divisor)])


class Least(Arithmetic):
    def _span(self, box: Box) -> Span:
        (low, high), (other_low, other_high) = (term.span(box) for term in self.terms)
        return np.minimum(low, other_low), np.minimum(high, other_high)

    def demands(self, box: Box, low: Any, high: Any) -> Demands:
        return all_demands(
            [
                one.demands(
                    box, low, np.where(other.span(box)[0] > high + 1e-13 * np.abs(high), high, np.inf)
                )
                for one, other in (self.terms, self.terms[::-1])
            ]
        )


class Absolute(Arithmetic):
    def _span(self, box: Box) -> Span:
        low, high = self.terms[0].span(box)
        return np.maximum(np.maximum(low, -high), 0), np.maximum(-low, high)

    def demands(self, box: Box, low: Any, high: Any) -> Demands:
        (least, most), low = self.terms[0].span(box), np.maximum(low, 0)
        negative, positive = least <= -low, most >= low
        negative, positive = (
            negative | (~positive & (least < -most)),
            positive | (~negative & (least >= -most)),
        )
        return self.terms[0].demands(box, np.where(negative, -high, low), np.where(positive, high, -low))


class Rising(Arithmetic):
    """A function that never falls. `forward` maps a span to its image, and `backward` undoes it."""

    def __init__(self, term: Term, forward: Callable[..., Span], backward: Callable[..., Span]) -> None:
        super().__init__(term)
        self.forward, self.backward = forward, backward

    def _span(self, box: Box) -> Span:
        low, high = self.forward(*self.terms[0].span(box))
        return _only((high > -np.inf) & (low < np.inf), low, high)

    def demands(self, box: Box, low: Any, high: Any) -> Demands:
        return self.terms[0].demands(box, *self.backward(low, high))


def _only(rows: Any, low: Any, high: Any) -> Span:
    return np.where(rows, low, np.nan), np.where(rows, high, np.nan)


def _scaled(span: Span, weight: float) -> Span:
    return (weight * span[0], weight * span[1]) if weight > 0 else (weight * span[1], weight * span[0])


def _running_totals(spans: Sequence[Span]) -> list[Span]:
    totals: list[Span] = [(0.0, 0.0)]
    for low, high in spans:
        totals.append((totals[-1][0] + low, totals[-1][1] + high))
    return totals


def _product(first: Span, second: Span) -> Span:
    corners = np.array(np.broadcast_arrays(*(one * other for one in first for other in second)))
    corners[np.isnan(corners)] = 0  # zero times infinity
    return _only(~np.isnan(first[0]) & ~np.isnan(second[0]), corners.min(axis=0), corners.max(axis=0))


def _quotient(above: Span, below: Span) -> Span:
    low, high = below[0] + 0.0, np.where(below[1] == 0, -0.0, below[1])  # zero is approached from inside
    corners = np.broadcast_arrays(*(np.divide(one, other) for one in above for other in (low, high)))
    across = (low < 0) & (high > 0)
    least, most = np.fmin.reduce(corners), np.fmax.reduce(corners)
    defined = ~np.isnan(above[0]) & ((low < 0) | (high > 0))
    return _only(defined, np.where(across, -np.inf, least), np.where(across, np.inf, most))


def _factor(product: Span, known: Span) -> Span:
    """The numbers that can give `product` when multiplied by `known`."""
    low, high = _quotient(product, known)
    free = (product[0] <= 0) & (product[1] >= 0) & (known[0] <= 0) & (known[1] >= 0)
    return np.where(free, -np.inf, low), np.where(free, np.inf, high)
