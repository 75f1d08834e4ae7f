"""A method's error over several draws, split into its bias and its spread."""

from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from sinobench.contract.metric import Outcome


@dataclass(eq=False)
class Moments:
    """Running sums over draws of the error inside the body, by Welford's method.

    Attributes:
        draws: How many have been added.
        means: For each slice, the mean error of each pixel of the body.
        squares: For each slice, the sum over pixels and draws of the squared distance from that.
    """

    draws: int = 0
    means: list[Tensor] = field(default_factory=list)
    squares: list[float] = field(default_factory=list)

    def add(self, outcome: Outcome) -> None:
        self.draws += 1
        slices = zip(outcome.image, outcome.truth, outcome.subject.body, strict=True)
        for index, (image, truth, body) in enumerate(slices):
            error = (image - truth)[body].cpu()
            if self.draws == 1:
                self.means.append(error)
                self.squares.append(0.0)
            step = error - self.means[index]
            self.means[index] += step / self.draws
            self.squares[index] += _sum_of_squares(step) * (self.draws - 1) / self.draws

    @property
    def variances(self) -> np.ndarray:
        """Each slice's sum of its pixels' variances."""
        return np.array(self.squares) / (self.draws - 1)


def bias(outcome: Outcome) -> Tensor | None:
    """The norm of the mean error, less the part that the spread of so few draws explains."""
    if (moments := outcome.moments) is None:
        return None
    squares = np.array(list(map(_sum_of_squares, moments.means)))
    return _in_per_cent((squares - moments.variances / moments.draws).clip(min=0), outcome)


def spread(outcome: Outcome) -> Tensor | None:
    """The norm of the image of standard deviations."""
    return None if outcome.moments is None else _in_per_cent(outcome.moments.variances, outcome)


def _sum_of_squares(values: Tensor) -> float:
    return float(values.cpu().double().square().sum())


def _in_per_cent(squares: np.ndarray, outcome: Outcome) -> Tensor:
    """Return each slice's norm in per cent of the truth's. Slices with no body are left out."""
    slices = zip(outcome.truth, outcome.subject.body, strict=True)
    sizes = np.array([_sum_of_squares(truth[body]) for truth, body in slices])
    return torch.from_numpy(100 * np.sqrt(squares[sizes > 0] / sizes[sizes > 0]))
