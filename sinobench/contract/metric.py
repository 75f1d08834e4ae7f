"""The record that registers a metric, and what a metric is given."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

from sinobench.contract.method import Function

if TYPE_CHECKING:
    from torch import Tensor

    from sinobench.acquisition.acquisition import Acquisition
    from sinobench.acquisition.subject import Subject
    from sinobench.metrics.draws import Moments


@dataclass(frozen=True)
class Metric:
    """A score for one study.

    Attributes:
        name: Its key in results.
        function: Takes an `Outcome`. Returns a number, or a tensor of them (one for each slice
            or lesion) whose mean is the score, or None where the metric does not apply.
        best: Whether higher or lower is better, or else the ideal value.
        unit: Such as "dB" or "%".
        summary: One line that defines it.
        version: Raised when the definition changes, which makes stored results stale.
        whole_study: Whether it needs all of a study's scored slices in one `Outcome`, or a
            function of the `Subject` that says so. If no metric does, a large 2D study is scored
            in slabs that cut no lesion, which saves memory, and their values are pooled.
    """

    name: str
    function: Function
    best: Literal["higher", "lower"] | float = "higher"
    unit: str = ""
    summary: str = ""
    version: str = "1"
    whole_study: bool | Callable[[Subject], bool] = True

    def needs_whole(self, subject: Subject) -> bool:
        return self.whole_study(subject) if callable(self.whole_study) else self.whole_study


@dataclass(frozen=True, eq=False)
class Outcome:
    """One method's reconstruction of one acquisition. Metrics read it and must not change it.

    Attributes:
        image: The reconstruction, (slices, rows, columns).
        sinogram: The completed counts, (slices, views, bins); an `Image`'s are projected. Here and
            in the acquisition, any tilts, time bins and bed positions are added up.
        acquisition: The `scan`, its `expected` counts and its `full_image`.
        moments: In the last of several draws, the errors' mean and variance over all of them.
        rerun: With `--lesion-response`, `rerun(added, noise)` measures the study again and returns
            the method's image. `added` is None, or more activity shaped like `subject.activity`.
            `noise` is 0 for this draw's own noise, and any other number for an independent one.
        seed: For a metric's random choices. It differs between studies and draws.
        fallback: (slices,): the share of each in which the method fell back on a simpler one.
    """

    image: Tensor
    sinogram: Tensor
    acquisition: Acquisition
    moments: Moments | None = field(default=None, kw_only=True)
    rerun: Callable[[Tensor | None, int], Tensor] | None = None
    seed: int = 0
    fallback: Tensor | None = None

    @property
    def subject(self) -> Subject:
        """The patient: `truth`, `peak`, `body`, `lesions`, `geometry`, `study` and more."""
        return self.acquisition.subject

    @property
    def truth(self) -> Tensor:
        return self.subject.truth
