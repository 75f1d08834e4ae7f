"""The results table. The terminal, the exported files and the site are views of it.

Each number is computed on first use, so a view that shows no ranks does not pay for them.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, groupby, product

from sinobench.analysis.ranking import Rank, corrected_p, ranks
from sinobench.analysis.statistics import (
    Difference,
    Estimate,
    differences,
    estimate,
    estimates,
    scores,
)
from sinobench.contract.dataset import patient_of
from sinobench.runs.records import Result, Run
from sinobench.scanners.scenario import PROTOCOL_VERSION

RANKED_BY = "psnr"
GAIN_METRICS = ("psnr", "psnr_full")
TRACKS = {"completion": "Sinogram completion", "reconstruction": "Image reconstruction"}
GROUPS = {**TRACKS, "reference": "References, which see the truth"}


@dataclass(frozen=True, eq=False)
class Row:
    """One run's scores, averaged over patients."""

    run: Run

    @property
    def label(self) -> str:
        return self.run.setup.label

    @property
    def name(self) -> str:
        """The label without "rebinned". It is the same for one method in every scenario."""
        return without_rebinned(self.label)

    @property
    def rebinned(self) -> bool:
        """Whether the method was given timed or 3D data as 2D sinograms."""
        return self.name != self.label

    @property
    def status(self) -> str:
        """The entry's standing, such as "reproduced". Empty if the run is on no board."""
        return ""

    @property
    def role(self) -> str:
        return self.run.setup.role

    @property
    def group(self) -> str:
        """A key of `GROUPS`."""
        return "reference" if self.role == "reference" else str(self.run.track)

    @property
    def patients(self) -> int:
        return len(set(map(patient_of, self.run.studies)))

    @property
    def slices(self) -> int:
        return sum(result.slices for result in self.run.results.values())

    @property
    def unscored(self) -> str:
        """Why the run has no scores. Empty if it has them."""
        run = self.run
        if run.unsupported:
            return f"unsupported: {run.unsupported}"
        if not run.complete:
            return f"unfinished: {len(run.results)} of {len(run.studies)} studies"
        return ""

    @property
    def withheld(self) -> str:
        """Why the run is left out of the ranking. Empty if it is in."""
        if self.unscored:
            return self.unscored
        if self.run.trained_on:
            return f"trained on {len(self.run.trained_on)} of these patients"
        if any(RANKED_BY not in result.metrics for result in self.run.results.values()):
            return f"incomplete: it lacks {RANKED_BY}"
        return ""

    @cached_property
    def estimates(self) -> dict[str, Estimate]:
        """The mean and interval of every metric."""
        return {} if self.unscored else estimates(self.run)

    @cached_property
    def metrics(self) -> dict[str, Estimate]:
        """The estimates to show. A reference has no psnr_full, which is measured against one."""
        hidden = "psnr_full" if self.role == "reference" else None
        return {name: value for name, value in self.estimates.items() if name != hidden}

    def gain(self, metric: str, baseline: Row) -> Estimate | None:
        """Return the paired difference from a baseline, or None if either lacks the metric."""
        paired = differences(self.run, baseline.run, metric) if metric in self.metrics else {}
        return estimate(paired.values()) if paired else None

    @property
    def ms_per_slice(self) -> float | None:
        """The mean time from scan to image. References are not timed."""
        return None if self.role == "reference" else _ms_per_slice(self.run.results.values())

    @cached_property
    def ms_by_hardware(self) -> dict[str, float]:
        """`ms_per_slice` on each kind of hardware that the run used."""
        groups = defaultdict(list)
        for result in self.run.results.values() if self.role != "reference" else ():
            groups[result.environment.get("hardware", "unknown hardware")].append(result)
        return {hardware: _ms_per_slice(results) for hardware, results in groups.items()}


@dataclass(frozen=True, eq=False)
class Table[AnyRow: Row]:
    """Runs with the same data, studies, scenario, sampling and protocol.

    Attributes:
        variant: Tells apart tables that share a data set and a scenario name.
        missing: The names of methods that were not run.
        notes: Sentences that a reader of the table must see, such as a warning about its data.
    """

    rows: Sequence[AnyRow]
    variant: str = ""
    missing: Sequence[str] = ()
    notes: Sequence[str] = ()

    @property
    def run(self) -> Run:
        """The first run, for the settings that all share."""
        return self.rows[0].run

    @property
    def dataset(self) -> str:
        return self.run.setup.dataset

    @property
    def scenario(self) -> str:
        return self.run.setup.scenario

    @property
    def patients(self) -> int:
        return self.rows[0].patients

    @property
    def protocol(self) -> int:
        return self.run.setup.identity["protocol"]

    @property
    def current(self) -> bool:
        """Whether it was scored under today's protocol."""
        return self.protocol == PROTOCOL_VERSION

    @property
    def caveats(self) -> list[str]:
        """How it differs from the standard run: the current protocol on the whole test split."""
        run, sampling = self.run, self.run.setup.sampling
        facts = {
            f"protocol {self.protocol}": not self.current,
            f"{run.split} split": run.split != "test",
            f"only the first {counted(self.patients, 'patient')}": not run.whole_split,
            f"only {counted(sampling.slices or 0, 'slice')} a study": sampling.slices,
            f"{sampling.draws} draws": sampling.draws > 1,
            f"seed {sampling.seed}": sampling.seed,
            f"variant {self.variant}": self.variant,
        }
        return [fact for fact, holds in facts.items() if holds]

    @property
    def title(self) -> str:
        caveats = f" ({', '.join(self.caveats)})" if self.caveats else ""
        return f"{self.scenario} on {self.dataset}{caveats}"

    @cached_property
    def ranking(self) -> list[AnyRow]:
        """The rows that are not withheld: the highest PSNR first, and the references last."""
        rows = (row for row in self.rows if not row.withheld)
        return sorted(rows, key=lambda r: (r.role == "reference", -r.metrics[RANKED_BY].mean))

    @cached_property
    def ranks(self) -> dict[Row, Rank]:
        """Each row's rank within its track. References have none, and one patient gives none."""
        return {row: rank for track in TRACKS for row, rank in self._ranks([track]).items()}

    @cached_property
    def joint_ranks(self) -> dict[Row, Rank]:
        """Each row's rank among both tracks."""
        return self._ranks(TRACKS)

    def leader(self, row: Row) -> AnyRow | None:
        """Return the row with the highest PSNR in a row's track. A reference has none."""
        rivals = (other for other in self.ranking if other.group == row.group)
        return next(rivals, None) if row.group in TRACKS else None

    def leads(self, row: Row) -> bool:
        """Whether no method of a row's track is significantly better. False for one patient."""
        return row in self.ranks and self.ranks[row].best == 1

    @cached_property
    def behind_leader(self) -> dict[Row, Difference]:
        """Each method's PSNR minus its track's leader's."""
        p = self._p_values(RANKED_BY)
        return {
            row: Difference(**vars(gain), p=p.get((row, leader)))
            for row in self.ranking
            if (leader := self.leader(row)) and leader is not row
            if (gain := row.gain(RANKED_BY, leader))
        }

    @cached_property
    def gains(self) -> dict[Row, dict[tuple[str, str], Difference]]:
        """The gains of each row in the ranking, by metric and the baseline's name.

        References are not tested, and have no p value.
        """
        baselines = [row for row in self.rows if row.role == "baseline" and not row.withheld]
        p = {metric: self._p_values(metric) for metric in GAIN_METRICS}
        return {
            row: {
                (metric, base.name): Difference(**vars(gain), p=p[metric].get((row, base)))
                for metric, base in product(GAIN_METRICS, baselines)
                if (gain := row.gain(metric, base))
            }
            for row in self.ranking
        }

    @property
    def gain_columns(self) -> list[tuple[str, str]]:
        """The keys of `gains`, with the strongest baseline first."""
        keys = product(GAIN_METRICS, (row.name for row in self.ranking))
        return [key for key in keys if any(key in gains for gains in self.gains.values())]

    @property
    def hardware(self) -> list[str]:
        return sorted({name for row in self.ranking for name in row.ms_by_hardware})

    def row(self, name: str) -> AnyRow | None:
        return next((row for row in self.rows if row.name == name), None)

    def _ranks(self, tracks: Collection[str]) -> dict[Row, Rank]:
        return ranks({r: scores(r.run, RANKED_BY) for r in self.ranking if r.group in tracks})

    def _p_values(self, metric: str) -> dict[tuple[Row, Row], float]:
        """Test all pairs. Holm's correction is within each track, and apart across the tracks."""
        found: dict[Row, dict[str, float]] = {row: scores(row.run, metric) for row in self.ranking}
        tracks = [[row for row in found if row.group == track] for track in TRACKS]
        families = [*(combinations(rows, 2) for rows in tracks), product(tracks[0], tracks[1])]
        return {pair: p for pairs in families for pair, p in corrected_p(found, pairs).items()}


def tables_of(runs: Iterable[Run]) -> list[Table[Row]]:
    """Make a table for each scenario of one request's runs."""
    by_scenario = groupby(runs, lambda run: run.setup.scenario)
    return [Table(list(map(Row, group))) for _, group in by_scenario]


def without_rebinned(label: str) -> str:
    """Turn "a (rebinned)" into "a", and "a (recipe, rebinned)" into "a (recipe)"."""
    return re.sub(r" \(rebinned\)$|, rebinned(?=\)$)", "", label)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _ms_per_slice(results: Collection[Result]) -> float:
    return 1000 * sum(r.seconds for r in results) / sum(r.slices for r in results)
