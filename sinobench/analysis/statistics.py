"""Means and 95 % intervals over patients, never over slices or studies."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from statistics import fmean, stdev

from sinobench.contract.dataset import patient_of
from sinobench.runs.records import Run

CONFIDENCE = 0.95


@dataclass(frozen=True)
class Estimate:
    """A mean and its Student's t interval over `n` patients. One gives no interval."""

    mean: float
    low: float | None
    high: float | None
    n: int = 1


@dataclass(frozen=True)
class Difference(Estimate):
    """A paired difference between two methods, and its corrected p value if it was tested."""

    p: float | None = None


def estimate(values: Iterable[float]) -> Estimate:
    from scipy.special import stdtrit

    values = list(values)
    mean, count = fmean(values), len(values)
    if count < 2:
        return Estimate(mean, None, None)
    margin = float(stdtrit(count - 1, (1 + CONFIDENCE) / 2)) * stdev(values) / count**0.5
    return Estimate(mean, mean - margin, mean + margin, count)


def by_patient(scores: Mapping[str, float]) -> dict[str, float]:
    """Average each patient's studies."""
    groups = defaultdict(list)
    for study, score in scores.items():
        groups[patient_of(study)].append(score)
    return {patient: fmean(group) for patient, group in groups.items()}


def scores(run: Run, metric: str) -> dict[str, float]:
    """Return the score of each patient to whom the metric applies."""
    results = (run.results[study] for study in run.studies if study in run.results)
    return by_patient({r.study: r.metrics[metric] for r in results if metric in r.metrics})


def differences(run: Run, other: Run, metric: str) -> dict[str, float]:
    """Return `run` minus `other` for each patient that both have scored."""
    theirs = scores(other, metric)
    return {p: score - theirs[p] for p, score in scores(run, metric).items() if p in theirs}


def estimates(run: Run) -> dict[str, Estimate]:
    """Estimate every metric that applies to any of a run's patients."""
    found = {name: scores(run, name) for name in run.setup.identity["metrics"]}
    return {name: estimate(values.values()) for name, values in found.items() if values}
