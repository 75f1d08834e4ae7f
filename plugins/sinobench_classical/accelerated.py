"""The accelerated EM that the filtered and penalised methods share."""

from collections.abc import Callable

from torch import Tensor

import sinobench
from sinobench_classical.slices import totals
from sinobench_classical.tables import NOISE_FREE_ITERATIONS

BODY_SHARE = 1 / 6  # of the grid: about a torso's cross-section
FLOOR = 1e-9  # of the mean level; it keeps a penalty's ratios finite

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

    Without noise, a penalised reconstruction starts from `NOISE_FREE_ITERATIONS` unpenalised ones.
    """
    rough, steps = scan.mlem(2), iterations.round()
    start = rough * support
    if prior is None:
        return scan.accelerated(steps, start)
    if not scan.noisy:  # the penalty is weak, and would be costly in every subset
        start = scan.accelerated(NOISE_FREE_ITERATIONS, start)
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
