"""Ranks from paired tests over patients."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, combinations
from statistics import fmean, stdev

from sinobench.analysis.statistics import CONFIDENCE


@dataclass(frozen=True, order=True)
class Rank:
    """A range of places. Two leading methods that cannot be told apart both rank 1 to 2."""

    best: int
    worst: int

    def __str__(self) -> str:
        return str(self.best) if self.best == self.worst else f"{self.best}\N{EN DASH}{self.worst}"


def ranks[Name: Hashable](scores: Mapping[Name, Mapping[str, float]]) -> dict[Name, Rank]:
    """Rank each method by its score for each patient. Higher is better.

    Every pair is tested, and Holm's correction holds the chance of any false separation to 5 %.
    Of n methods, one that b are shown to beat and that is shown to beat w ranks 1 + b to n - w.
    One patient allows no test, and gives no ranks.
    """
    cohorts = {frozenset(by_patient) for by_patient in scores.values()}
    if len(cohorts) > 1:
        raise ValueError("methods can be ranked only on the same patients")
    if not cohorts or len(cohorts.pop()) < 2:
        return {}
    ordered = sorted(scores, key=lambda name: -fmean(scores[name].values()))
    p_values = corrected_p(scores, pairs := list(combinations(ordered, 2)))
    shown = [pair for pair in pairs if p_values[pair] < 1 - CONFIDENCE]
    winners, losers = [a for a, _ in shown], [b for _, b in shown]
    return {n: Rank(1 + losers.count(n), len(ordered) - winners.count(n)) for n in ordered}


def corrected_p[Name: Hashable](
    scores: Mapping[Name, Mapping[str, float]], pairs: Iterable[tuple[Name, Name]]
) -> dict[tuple[Name, Name], float]:
    """Test those pairs of methods that share two patients or more, with Holm's correction.

    The result holds each pair in both orders.
    """
    raw = {}
    for a, b in pairs:
        if len(paired := [x - scores[b][p] for p, x in scores[a].items() if p in scores[b]]) > 1:
            raw[a, b] = paired_p(paired)
    corrected = dict(zip(raw, holm(list(raw.values())), strict=True))
    return corrected | {(b, a): p for (a, b), p in corrected.items()}


def paired_p(differences: Sequence[float]) -> float:
    """Return the two-sided p-value of Student's t test that the differences have mean zero."""
    from scipy.special import stdtr

    mean, error = fmean(differences), stdev(differences) / len(differences) ** 0.5
    if error == 0:
        return float(mean == 0)
    return float(2 * stdtr(len(differences) - 1, -abs(mean) / error))


def holm(p_values: Sequence[float]) -> list[float]:
    """Return Holm's adjusted p-values, in order: max over j <= i of (m - j + 1) p_(j)."""
    order = sorted(range(len(p_values)), key=p_values.__getitem__)
    scaled = (min(1.0, (len(order) - j) * p_values[index]) for j, index in enumerate(order))
    adjusted = dict(zip(order, accumulate(scaled, max), strict=True))
    return [adjusted[index] for index in range(len(order))]
