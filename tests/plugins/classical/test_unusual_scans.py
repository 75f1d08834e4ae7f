"""Far from the scans that they were tuned on, the defaults still match masked MLEM."""

from dataclasses import replace

import numpy as np
import pytest

import sinobench
from sinobench_datasets.phantoms import PHANTOMS

PIXELS = 48
CLINICAL = next(each for each in sinobench.STANDARD_SCENARIOS if each.name == "gap60-clinical")


def scaled_body(pixel_mm, injection_suv=0):
    """A patient who is shrunk or enlarged with the pixels."""
    body = PHANTOMS.load("validation-02", sinobench.Geometry(PIXELS, 10))
    activity = body.activity[:4].copy()
    activity[1:3, 24:26, 10:12] += injection_suv
    return sinobench.Volume(activity, (pixel_mm,) * 3, attenuation=body.attenuation[:4])


def part_of_a_body(pixel_mm):
    """A life-size patient, who is smooth on such pixels and fills the field of view."""
    body = PHANTOMS.load("validation-05", sinobench.Geometry(PIXELS, pixel_mm))
    return sinobench.Volume(body.activity[:4], body.voxel_mm, attenuation=body.attenuation[:4])


def sources_in_air(pixel_mm):
    activity = np.zeros((4, PIXELS, PIXELS))
    activity[:, 20, 30], activity[1:3, 30:34, 14:18] = 10, 3
    return sinobench.Volume(activity, (pixel_mm,) * 3, attenuation=0 * activity)


@pytest.mark.slow
@pytest.mark.parametrize("counts", [1e3, 3e4, 3e6, 1e10, None])
@pytest.mark.parametrize(
    ("make", "arguments"),
    [
        (scaled_body, (0.3,)),
        (scaled_body, (10,)),
        (scaled_body, (5, 50)),
        (scaled_body, (5, 2000)),
        (part_of_a_body, (0.5,)),
        (sources_in_air, (2,)),
    ],
)
def test_no_default_falls_below_masked_mlem(make, arguments, counts):
    grid = sinobench.Geometry(PIXELS, arguments[0], 72)
    scenario = replace(CLINICAL, name="unusual", geometry=grid, counts=counts)
    if counts is None:
        scenario = sinobench.Scenario("unusual", CLINICAL.missing, grid)
    scan, truth = sinobench.simulate(make(*arguments), scenario)

    def psnr(method):
        error = sinobench.apply(method, scan).image - truth
        return -10 * float(error.square().mean((1, 2)).log10().mean())

    baseline = psnr("masked-mlem")
    gains = {m: psnr(m) - baseline for m in ("filtered-mlem", "map-rdp", "map-tv", "bowsher")}
    assert min(gains.values()) >= 0, gains
