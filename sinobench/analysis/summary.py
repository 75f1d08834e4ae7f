"""Rows of the results table as dictionaries, for JSON, CSV and pandas."""

from collections.abc import Iterable
from dataclasses import asdict
from typing import Any

from sinobench.analysis.table import RANKED_BY, Row, Table
from sinobench.runs.records import Run


def summarise(runs: Iterable[Run]) -> list[dict[str, Any]]:
    """Return a record for each complete run, with every metric's mean, interval and n."""
    return [_record(Row(run)) for run in runs if run.complete]


def ranked_record(table: Table, row: Row) -> dict[str, Any]:
    """Return the record of a row in `table.ranking`, with its paired differences and ranks."""
    gains = {f"{metric}_over_{name}": gain for (metric, name), gain in table.gains[row].items()}
    if behind := table.behind_leader.get(row):
        gains[f"{RANKED_BY}_over_leader"] = behind
    leader = table.leader(row)
    ranks = {"rank": table.ranks.get(row), "joint_rank": table.joint_ranks.get(row)}
    return _record(row) | {
        "metrics": {name: asdict(value) for name, value in (row.metrics | gains).items()},
        "label": row.label,
        "role": row.role,
        "track": row.group,
        "protocol": table.protocol,
        "caveats": ", ".join(table.caveats),
        **{
            f"{name}_{end}": rank and getattr(rank, end)
            for name, rank in ranks.items()
            for end in ("best", "worst")
        },
        "leader": leader and leader.label,
        "ms_per_slice": row.ms_per_slice,
        "hardware": "; ".join(row.ms_by_hardware),
    }


def flatten(row: dict[str, Any]) -> dict[str, Any]:
    """Replace a record's `metrics` with the columns NAME, NAME_low, NAME_high, NAME_n and so on."""
    flat = {key: value for key, value in row.items() if key != "metrics"}
    for name, value in row["metrics"].items():
        flat |= {name if key == "mean" else f"{name}_{key}": x for key, x in value.items()}
    return flat


def _record(row: Row) -> dict[str, Any]:
    run = row.run
    flags = {"unsupported": run.unsupported, "trained_on": run.trained_on, "rebinned": row.rebinned}
    return {
        "method": run.setup.method,
        "scenario": run.setup.scenario,
        "dataset": run.setup.dataset,
        "patients": row.patients,
        "slices": row.slices,
        "seconds": sum(result.seconds for result in run.results.values()),
        "metrics": {name: asdict(value) for name, value in row.estimates.items()},
        **{name: value for name, value in flags.items() if value},
    }
