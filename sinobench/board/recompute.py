"""Compute entries' scores again, without using stored results."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count
from statistics import fmean

import torch

from sinobench.acquisition.noise import seed_from
from sinobench.analysis.statistics import by_patient, differences, scores
from sinobench.analysis.table import RANKED_BY
from sinobench.board.agreement import disagreement
from sinobench.board.entry import Entry
from sinobench.board.findings import Findings
from sinobench.board.fresh import STAGES, keeps_gain
from sinobench.board.installed import Installed
from sinobench.board.replay import LESION_SEEDS, keeps_lesion_score, survives_new_seeds
from sinobench.contract.dataset import patient_of
from sinobench.runs.plan import Plan
from sinobench.runs.records import LESION_METRICS, Result
from sinobench.runs.scoring import load_subject, score


@dataclass(frozen=True)
class Recomputation:
    """Runs entries' methods and fills in `findings`. `check_time` is called before each one.

    `seed` is the verifier's. A scan's seeds are hashes of it, so no method can recover it.
    """

    installed: Installed
    device: torch.device
    seed: int
    findings: Findings
    check_time: Callable[..., None]

    def check_patient(self, entries: Sequence[Entry], patient: str) -> None:
        """Recompute one patient for some entries of one table, and compare the scores."""
        for study in (s for s in entries[0].run.studies if patient_of(s) == patient):
            for entry, found in self._scores(self._pending(entries), study):
                cause = self._compare(entry, study, found)
                if entry.name not in self.findings.skipped:
                    evidence = self.findings.evidence[entry.name]
                    evidence.studies[study] = cause is None
                    evidence.needs_fresh = self._needs_fresh(entry)
                if cause:
                    self.findings.failed[entry.name] = f"on {study}, {cause}"

    def check_gains(self, entries: Sequence[Entry], baselines: Sequence[Entry]) -> None:
        """Test that methods keep their gains over the best of their table's baselines."""
        methods = [entry for entry in entries if entry.claims_gain]
        if baselines := [entry for entry in baselines if not entry.run.unsupported]:
            best = max(baselines, key=lambda entry: fmean(scores(entry.run, RANKED_BY).values()))
            for entry in methods:
                self._check_lesions(entry)
            self._check_seeds(methods, best)
            self._check_fresh(methods, best)

    def _check_lesions(self, entry: Entry) -> None:
        """Insert lesions with random seeds: the entered one tells a method where they are."""
        entered = {name: scores(entry.run, name) for name in LESION_METRICS}
        waiting = {name: fmean(values.values()) for name, values in entered.items() if values}
        for index in range(LESION_SEEDS):
            if not (waiting and self._pending([entry])):
                return
            seed, found = seed_from(self.seed, "lesions", index), replace(entry.run, results={})
            for study in entry.run.studies:
                for _, result in self._scores([entry], study, seed, lesions=True):
                    if isinstance(result, Result):
                        found.results[study] = result
            for name, claimed in list(waiting.items()):
                values = scores(found, name).values()
                if values and keeps_lesion_score(name, claimed, fmean(values), len(values)):
                    del waiting[name]
        if waiting:
            cause = f"its {min(waiting)} is worse with each of {LESION_SEEDS} random seeds"
            cause += ": a sign of replaying"
            self._settle(entry, cause, seeds=LESION_SEEDS, seeds_passed=False)

    def _check_seeds(self, waiting: Sequence[Entry], baseline: Entry) -> None:
        """Run the test patients with one random seed after another, until each passes or fails."""
        means: dict[str, list[float]] = defaultdict(list)
        for index in count():
            if not (waiting := self._pending(waiting)):
                return
            seed = seed_from(self.seed, "test patients", index)
            gains: dict[str, dict[str, float]] = defaultdict(dict)
            for study in waiting[0].run.studies:
                for entry, gain in self._gains(waiting, baseline, study, seed):
                    if isinstance(gain, str):
                        cause = f"it fails on {study} with a random seed: {gain}"
                        self._settle(entry, cause, seeds=index + 1, seeds_passed=False)
                    else:
                        gains[entry.name][study] = gain
            for entry in self._pending(waiting):
                found, entered = means[entry.name], fmean(_entered_gains(entry, baseline))
                found.append(fmean(by_patient(gains[entry.name]).values()))
                if (passed := survives_new_seeds(entered, found, len(entry.patients))) is None:
                    continue
                cause = (
                    f"it gains {entered:+.2f} dB over {baseline.run.setup.method} with the "
                    f"entered seed, but at most {max(found):+.2f} dB with {len(found)} random "
                    "seeds: a sign of replaying the noise or of memorising"
                )
                self._settle(entry, "" if passed else cause, seeds=index + 1, seeds_passed=passed)
                waiting = [other for other in waiting if other is not entry]

    def _check_fresh(self, entries: Sequence[Entry], baseline: Entry) -> None:
        """Run newly generated patients until each entry is settled, if the data set has them."""
        waiting = self._pending(entries)
        if not waiting or (make := self.installed.data(waiting[0]).fresh) is None:
            return
        gains: dict[str, list[float]] = defaultdict(list)
        seed = seed_from(self.seed, "noise of fresh patients")
        for index in range(STAGES[-1]):
            study = make(seed_from(self.seed, "fresh patients") % 2**32, index)
            for entry, gain in self._gains(waiting, baseline, study, seed):
                fresh, entered = gains[entry.name], _entered_gains(entry, baseline)
                passed: bool | None
                if isinstance(gain, str):
                    passed, cause = False, f"it fails on the fresh patient {study}: {gain}"
                else:
                    fresh.append(gain)
                    passed = keeps_gain(entered, fresh)
                    cause = (
                        f"it gains {fmean(entered):+.2f} dB over {baseline.run.setup.method} on "
                        f"the test split, but {fmean(fresh):+.2f} dB on {len(fresh)} fresh "
                        "patients: a sign of memorising"
                    )
                if passed is None:
                    continue
                self._settle(entry, "" if passed else cause, fresh=index + 1, fresh_passed=passed)
                waiting = [other for other in waiting if other is not entry]

    def _gains(
        self, entries: Sequence[Entry], baseline: Entry, study: str, seed: int
    ) -> Iterator[tuple[Entry, float | str]]:
        """Yield each pending entry's gain in dB on one study, or the reason that it has none."""
        if not (entries := self._pending(entries)):
            return
        found = {e.name: result for e, result in self._scores([baseline, *entries], study, seed)}
        if not isinstance(base := found[baseline.name], Result):
            raise base
        for entry in entries:
            result = found[entry.name]
            if isinstance(result, Result) and not result.unsupported:
                yield entry, result.metrics[RANKED_BY] - base.metrics[RANKED_BY]
                continue
            self.check_patient([entry], entry.patients[0])  # it may decline this device
            if self._pending([entry]):
                yield entry, str(result.unsupported if isinstance(result, Result) else result)

    def _settle(self, entry: Entry, failure: str, **facts: object) -> None:
        """Add facts to an entry's `Evidence`, and fail the entry if a cause is given."""
        facts["needs_fresh"] = self._needs_fresh(entry)
        evidence = self.findings.evidence
        evidence[entry.name] = evidence[entry.name].model_copy(update=facts)
        if failure:
            self.findings.failed[entry.name] = failure

    def _needs_fresh(self, entry: Entry) -> bool:
        return entry.claims_gain and self.installed.data(entry).fresh is not None

    def _compare(self, entry: Entry, study: str, found: Result | Exception) -> str | None:
        """Describe any mismatch. Skip a method that declines a device it was not entered on."""
        if not isinstance(found, Result):
            return str(found)
        devices = {result.environment.get("device") for result in entry.run.results.values()}
        if found.unsupported and not entry.run.unsupported and self.device.type not in devices:
            self.findings.skipped[entry.name] = found.unsupported
            return None
        claimed = entry.run.results[study]
        return disagreement(claimed, found, entry.run.setup, self.installed.registry.metrics)

    def _pending(self, entries: Sequence[Entry]) -> list[Entry]:
        settled = self.findings.failed | self.findings.skipped
        return [entry for entry in entries if entry.name not in settled]

    def _scores(
        self, entries: Sequence[Entry], study: str, seed: int | None = None, lesions: bool = False
    ) -> Iterator[tuple[Entry, Result | Exception]]:
        """Score a table's entries on one study, as entered or with another `seed`.

        They share its acquisitions. With another seed, lesions are inserted only if asked for.
        """
        if not entries:
            return
        self.check_time()
        installed, setup = self.installed, entries[0].run.setup
        scenario = installed.registry.scenarios[setup.scenario]
        data = replace(installed.data(entries[0]), studies=lambda split: [study])
        subject = load_subject(data, study, scenario, setup.sampling.slices, self.device)
        groups, lesions = defaultdict(list), lesions or seed is None
        for entry in entries:
            groups[lesions and entry.run.setup.sampling.lesion_response].append(entry)
        for lesion_response, group in groups.items():
            chosen = {installed.choice(entry): entry for entry in group}
            sampling = replace(setup.sampling, lesion_response=lesion_response)
            sampling = sampling if seed is None else replace(sampling, seed=seed)
            plan = Plan(installed.registry, list(chosen), [scenario], data, sampling=sampling)
            for choice, found in score(plan, subject, scenario, list(chosen), self.check_time):
                yield chosen[choice], found


def _entered_gains(entry: Entry, baseline: Entry) -> list[float]:
    return list(differences(entry.run, baseline.run, RANKED_BY).values())
