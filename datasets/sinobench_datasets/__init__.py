"""The bundled data sets."""

import sinobench
from sinobench_datasets.cohorts import COHORTS
from sinobench_datasets.gate import GATE
from sinobench_datasets.nema import NEMA, NEMA_METRICS
from sinobench_datasets.phantoms import PHANTOMS


@sinobench.hookimpl
def sinobench_datasets() -> list[sinobench.Dataset]:
    return [PHANTOMS, NEMA, GATE, *COHORTS]


@sinobench.hookimpl
def sinobench_metrics() -> list[sinobench.Metric]:
    return NEMA_METRICS
