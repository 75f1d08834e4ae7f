"""The references: unranked rows that see the truth."""

from sinobench.acquisition.acquisition import Acquisition
from sinobench.contract.method import resolve
from sinobench.plugin.apply import Reconstruction, call_method
from sinobench.plugin.choice import Choice
from sinobench.runs.plan import CEILING

CLASSICAL_METHODS = "sinobench_classical:sinobench_methods"


def full_angle(acquisition: Acquisition, /) -> Reconstruction:
    return Reconstruction(acquisition.full_image, lambda: acquisition.counts)


def expected_fill(acquisition: Acquisition, /) -> Reconstruction:
    if not acquisition.scan.noisy:  # the counts are their expectation, to 0.1 %
        return full_angle(acquisition)
    filled = acquisition.scan.completed(acquisition.expected)
    return Reconstruction(filled.mlem(), lambda: filled.sinogram)


def ceiling(acquisition: Acquisition, /) -> Reconstruction:
    (method,) = (each for each in resolve(CLASSICAL_METHODS)() if each.name == CEILING)
    function = Choice(CEILING, method).load(acquisition.subject.device)
    image = call_method(function, acquisition.closed()).values  # it changes nothing, so no copy
    return Reconstruction(image, lambda: acquisition.counts, "reconstruction")
