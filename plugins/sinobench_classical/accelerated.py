"""The accelerated EM that the filtered and penalised methods share."""

from collections.abc import Callable

from torch import Tensor

import sinobench
from sinobench_classical.slices import totals
from sinobench_classical.tables import MOST_ITERATIONS

BODY_SHARE = 1 / 6  # of the grid: about a torso's cross-section
FLOOR = 1e-9  # of the mean level; it keeps a penalty's ratios finite
MOST_SUBSETS, VIEWS_A_SUBSET = 8, 12

Penalty = Callable[[Tensor], tuple[Tensor, Tensor]]
"""Maps images to the gradient of a penalty, and a bound on its curvature."""


def accelerated_em(
    scan: sinobench.Scan,
    iterations: Tensor,
    prior: Callable[[Tensor, Tensor], Penalty] | None = None,
    support: Tensor | float = 1.0,
) -> Tensor:
    """Maximise the log-likelihood less a penalty: two MLEM steps, then `iterations` with momentum.

    `prior` makes the penalty from two values for each slice, (slices, 1, 1). The first is the mean
    sensitivity over the activity, by which it multiplies its weight so that the units of the
    counts do not matter. The second is the slice's activity spread over `BODY_SHARE` of the grid.
    The first image is multiplied by `support`.

    Without noise, each iteration is a pass through ordered subsets. A penalised reconstruction
    then starts from `MOST_ITERATIONS` of those without the penalty.
    """
    rough, steps = scan.mlem(2), iterations.round()
    start, subsets = rough * support, _subsets(scan)
    if prior is None:
        return scan.mlem(steps, start, momentum=True, subsets=subsets)
    if not scan.noisy:  # the penalty is weak, and would be costly in every subset
        start = scan.mlem(MOST_ITERATIONS, start, momentum=True, subsets=subsets)
    sensitivity = scan.projector.adjoint(scan.factors * scan.mask)
    total = totals(scan, rough)
    level = total / (BODY_SHARE * rough[0].numel())
    unit = float(level.amax()) or 1.0
    mean = (totals(scan, sensitivity * rough) / total).where(total > 0, 0)
    penalty = prior(mean, (level / unit).clamp(min=FLOOR))

    def in_units(x: Tensor) -> tuple[Tensor, Tensor]:
        gradient, curvature = penalty((x / unit).clamp_(min=FLOOR))
        return gradient, curvature.div_(unit)

    return scan.mlem(steps, start, momentum=True, penalty=in_units)


def _subsets(scan: sinobench.Scan) -> int:
    """Choose the number of ordered subsets. With noise, momentum would make them diverge."""
    if scan.noisy:
        return 1
    views = int(scan.mask.any(-1).sum(-1).amin())
    return max(1, min(views // VIEWS_A_SUBSET, MOST_SUBSETS))
