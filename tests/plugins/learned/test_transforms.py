import pytest
import torch

import sinobench
from sinobench import Geometry, Panels, Scenario, SparseViews, Wedge
from sinobench_learned.sd_control.latents import ResidualCodec
from sinobench_learned.unrolled.inputs import Inputs, Mirror
from sinobench_learned.unrolled.method import MIRRORS
from sinobench_learned.unrolled.regrid import coarsened, enlarged


def simulate(tiny, missing, geometry, **physics):
    volume = tiny.load("a", Geometry())
    return sinobench.simulate(volume, Scenario("s", missing, geometry, 5, **physics), slices=1)


@pytest.mark.parametrize(
    "missing",
    [Wedge(60, 10), Wedge(60, 150), Wedge(175), Wedge(0), Panels(500, 500), SparseViews(3)],
)
def test_the_residual_codec_loses_nothing_of_the_gap(tiny, missing):
    scan, truth = simulate(tiny, missing, Geometry())
    codec, full = ResidualCodec(scan), scan.projector(truth)
    back = codec.decode(codec.encode(full))
    torch.testing.assert_close(back[~scan.mask], full[~scan.mask], atol=1e-3, rtol=0)


@pytest.mark.parametrize("geometry", [Geometry(200, 3.0, 90), Geometry(101, 6.0, 336)])
def test_on_other_grids_it_keeps_most_of_what_the_hint_misses(tiny, geometry):
    scan, truth = simulate(tiny, Wedge(60, 150), geometry)
    codec, full, gap = ResidualCodec(scan), scan.projector(truth), ~scan.mask
    back = codec.decode(codec.encode(full))
    assert (back - full)[gap].norm() < 0.25 * (codec.prior - full)[gap].norm()


@pytest.mark.parametrize(
    "data", [{"tof_ps": 600}, {"length_mm": 75}, {"tof_ps": 600, "length_mm": 75}], ids=str
)
@pytest.mark.slow
def test_the_true_latent_completes_every_tilt_and_time_bin(tiny, data):
    scan, truth = simulate(tiny, Panels(700, 500), Geometry(64, 9.375, 90), counts=3e4, **data)
    codec, gap = ResidualCodec(scan, volumetric=True), ~scan.mask
    image = codec.hint.corrected(codec.decode(codec.encode(codec.project(truth))))
    ours, hints = (scan.expected(x) - scan.expected(truth) for x in (image, codec.hint.image))
    assert ours[gap].norm() < 0.7 * hints[gap].norm()


@pytest.mark.parametrize("data", [{}, {"tof_ps": 200}, {"tof_ps": 600, "length_mm": 75}], ids=str)
@pytest.mark.slow
def test_the_fast_step_leads_towards_the_truth(tiny, data):
    scan, truth = simulate(tiny, Panels(700, 500), Geometry(64, 9.375, 90), **data)
    inputs = Inputs(scan, scan.mlem(2), volumetric=True)
    x = inputs.start[:, 0]
    for _ in range(6):
        x = x + 0.8 * inputs.paste(inputs.updates(x))[:, 0]
    before, after = (each * inputs.scale - truth for each in (inputs.start[:, 0], x))
    assert after.norm() < 0.9 * before.norm()
    assert scan.expected(after)[scan.mask].norm() < 0.5 * scan.expected(before)[scan.mask].norm()


@pytest.mark.parametrize("mirror", MIRRORS)
def test_mirrored_maps_are_those_of_the_mirrored_scanner(tiny, mirror):
    def maps(degrees, mirror):
        scan, _ = simulate(tiny, Panels(700, 500, degrees), Geometry(33, 18.75, 36))
        return Inputs(scan, scan.mlem(), volumetric=False).maps(mirror)

    expected = maps(30 if mirror.x == mirror.y else -30, Mirror())
    torch.testing.assert_close(maps(30, mirror), expected, atol=1e-4, rtol=0)


def test_merged_bins_are_a_scan_of_the_same_patient(tiny):
    physics = {"counts": 1e10, "attenuation": True, "background": 0.3}
    scan, truth = simulate(tiny, Wedge(0), Geometry(200, 2.5, 90), **physics)
    coarse, shrink = coarsened(scan)
    assert coarse.projector.geometry.pixels == 128
    image = enlarged(coarse.mlem(40, momentum=True), shrink, scan.projector)
    assert image.sum() == pytest.approx(truth.sum().item(), rel=0.01)
    assert (image - truth).norm() < 0.08 * truth.norm()
