import numpy as np
import pytest
from scipy import ndimage
from scipy.special import ndtr

import sinobench
from sinobench import Geometry, InputError, Scenario, Wedge
from sinobench.acquisition.measured.load import Rebinning, load_acquisition
from sinobench.io.raw.interfile import read_projections

RINGS, DETECTORS, BINS, RADIUS, BLOB_Z = 8, 96, 40, 100, 24
SPAN_1 = [(-1, -1, 7), (0, 0, 8), (1, 1, 7)]
SPAN_3 = [(-1, 1, 15), (-4, -2, 11), (2, 4, 11)]


def blob(phi, s, plane, slope):
    """Integrals of a blob at x = 40, y = 15 and z = `BLOB_Z`, along lines that fall with depth."""
    distance = s - 40 * np.cos(phi) - 15 * np.sin(phi)
    height = (4 * plane - slope * depth(phi) - BLOB_Z) / np.hypot(1, slope)
    return 1000 * np.exp(-0.5 * (distance / 6) ** 2 - 0.5 * (height / 4) ** 2)


def depth(phi):
    return 40 * np.sin(phi) - 15 * np.cos(phi)


def ones(phi, s, plane, slope):
    return np.ones((len(phi), len(s)))


@pytest.fixture
def write(tmp_path):
    def write(
        keys=(), *, name="data", values=blob, segments=SPAN_1, views=48, offset=0, arc=True,
        views_first=True, dtype="<f4", times=1, order=slice(None),
    ):  # fmt: skip
        mashing = DETECTORS // (2 * views)
        phi = np.radians(np.arange(views) * 180 / views + offset + (mashing - 1) * 180 / DETECTORS)
        t = np.arange(BINS) - BINS // 2
        s = 5.0 * t if arc else RADIUS * np.sin(np.pi * t / DETECTORS)
        stored = []
        for low, high, size in segments:
            planes = RINGS - 1 + (np.arange(size) - (size - 1) / 2) * (2 if low == high else 1)
            slope = 8 * (low + high) / 4 / np.sqrt(RADIUS**2 - s.clip(-90, 90) ** 2)
            block = np.stack([values(phi[:, None], s, plane, slope) for plane in planes])
            edges_mm = (np.arange(times + 1) - times / 2)[:, None, None, None] * 30
            along = edges_mm - depth(phi[:, None]) * np.hypot(1, slope)
            block = block * (np.diff(ndtr(along / 20), axis=0) if times > 1 else np.ones((1,) * 4))
            stored.append(block.swapaxes(1, 1 + views_first).reshape(times, -1))
        np.hstack(stored)[order].astype(dtype).tofile(tmp_path / f"{name}.s")

        lows, highs, sizes = (
            "{" + ",".join(map(str, v)) + "}" for v in zip(*segments, strict=True)
        )
        view_axis, axial_axis = (3, 2) if views_first else (2, 3)
        header = {
            "!INTERFILE": "",
            "name of data file": f"{name}.s",
            "imagedata byte order": "LITTLEENDIAN" if dtype[0] == "<" else None,
            "applied corrections": None if arc else "{None}",
            "!number format": "float" if "f" in dtype else "signed integer",
            "!number of bytes per pixel": dtype[2],
            "number of dimensions": 5 if times > 1 else 4,
            "matrix axis label [5]": "timing positions" if times > 1 else None,
            "!matrix size [5]": times if times > 1 else None,
            "matrix axis label [4]": "segment",
            "!matrix size [4]": len(segments),
            f"matrix axis label [{view_axis}]": "view",
            f"!matrix size [{view_axis}]": views,
            f"matrix axis label [{axial_axis}]": "axial coordinate",
            f"!matrix size [{axial_axis}]": sizes,
            "matrix axis label [1]": "tangential coordinate",
            "!matrix size [1]": BINS,
            "minimum ring difference per segment": lows,
            "maximum ring difference per segment": highs,
            "Number of rings": RINGS,
            "Number of detectors per ring": DETECTORS,
            "Inner ring diameter (cm)": 19,
            "Average depth of interaction (cm)": 0.5,
            "Distance between rings (cm)": 0.8,
            "Default bin size (cm)": 0.5,
            "View offset (degrees)": offset,
        } | dict(keys)
        lines = [f"{key} := {value}\n" for key, value in header.items() if value is not None]
        (tmp_path / f"{name}.hs").write_text("".join(lines))
        return tmp_path / f"{name}.hs"

    return write


def load(path, scenario=None, max_dz_mm=None, **corrections):
    return load_acquisition(path, scenario, Rebinning(max_dz_mm=max_dz_mm), **corrections)


def centre(result):
    return (result.affine @ [*ndimage.center_of_mass(result.image), 1])[:3]


@pytest.mark.parametrize(
    "form",
    [
        {},
        {"offset": 5},
        {"offset": -95.5},
        {"views": 12},
        {"arc": False},
        {"views_first": False, "segments": SPAN_3},
        {"segments": [(0, 0, 8)]},
        {"dtype": ">i2"},
        {"dtype": ">f8", "times": 9},
    ],
    ids=str,
)
def test_every_form_puts_the_blob_in_its_place_and_keeps_the_counts(write, form):
    path = write(**form)
    result = sinobench.reconstruct(path, "masked-mlem", iterations=10)
    assert centre(result) == pytest.approx([40, 15, -24], abs=0.4)
    stored = np.fromfile(path.with_suffix(".s"), form.get("dtype", "<f4"))
    assert result.scan.sinogram.sum() == pytest.approx(stored.sum(dtype=float), rel=1e-5)
    assert not result.scan.noisy


@pytest.mark.parametrize(
    ("orientation", "rotation", "place"),
    [  # The signs are those of the NIfTI files that STIR 6.3 writes.
        ("head_in", "supine", [40, 15, -24]),
        ("head_in", "prone", [-40, -15, -24]),
        ("feet_in", "supine", [-40, 15, 24]),
        ("feet_in", "prone", [40, -15, 24]),
    ],
)
def test_the_patients_position_orients_the_image(write, tmp_path, orientation, rotation, place):
    path = write({"patient orientation": orientation, "patient rotation": rotation})
    result = sinobench.reconstruct(path, "masked-mlem", iterations=10)
    assert centre(result) == pytest.approx(place, abs=0.4)


def test_a_scenario_changes_the_grid_and_the_mask_but_not_the_units(write):
    path = write()
    scenario = Scenario("wide", (Wedge(30, 0),), Geometry(32, 10, 36), iterations=50)
    own, other = (sinobench.reconstruct(path, "masked-mlem", s) for s in (None, scenario))
    assert other.image.sum() * 4 == pytest.approx(own.image.sum(), rel=0.02)
    mask = other.scan.mask[0]
    assert not mask[:6].any()
    assert mask[6:, 7:26].all()
    assert not mask[:, :6].any()  # beyond the scanner's bins
    assert (other.scan.factors.numpy() > 0).all()


def test_each_plane_is_weighed_by_its_sinograms(write):
    path = write(values=ones, segments=SPAN_3)
    data = load(path)
    assert data.scan.factors.numpy()[:, 0, 20] == pytest.approx([1, 1, *[3] * 11, 1, 1])
    assert np.allclose(
        data.scan.sinogram.numpy(), data.scan.factors.numpy() * data.scan.mask.numpy()
    )
    assert load(path, max_dz_mm=8).scan.factors.numpy()[:, 0, 20] == pytest.approx(1)


def test_corrections_are_rebinned_like_the_data(write):
    def constant(name, value, **form):
        return write(name=name, values=lambda *line: value * ones(*line), **form)

    def dead_edge(phi, s, *line):
        return 2 * ones(phi, s, *line) * (abs(s) < 80)

    path = write(segments=SPAN_3)
    plain = load(path)
    data = load(
        path,
        attenuation=constant("acf", 4, segments=SPAN_3),
        normalisation=write(name="norm", values=dead_edge, segments=SPAN_3),
        background=constant("randoms", 5, segments=SPAN_3),
    )
    assert data.scan.sinogram.equal(plain.scan.sinogram * data.scan.mask)
    assert np.allclose(
        data.scan.factors.numpy()[..., 1:-1], plain.scan.factors.numpy()[..., 1:-1] / 8
    )
    assert np.allclose(
        data.scan.background.numpy(), 5 * plain.scan.factors.numpy() * data.scan.mask.numpy()
    )
    assert data.scan.mask.numpy()[..., 5:36].all()
    assert not data.scan.mask.numpy()[..., :5].any()
    with pytest.raises(InputError, match=r"other\.hs: its segments, views or bins differ"):
        load(path, background=constant("other", 5))


TIMING = {  # a sigma of 19 mm, which the blob's own width makes 20, and bins of 30 mm
    "TOF timing resolution (ps)": 300,
    "Size of unmashed TOF time bins (ps)": 66.7,
    "Maximum number of (unmashed) TOF time bins": 27,
}


def spread_mm(result):
    """The image's standard deviation along z, y and x."""
    weights, places = result.image.ravel(), np.indices(result.image.shape).reshape(3, -1)
    sizes = np.linalg.norm(result.affine[:3, :3], axis=0)
    return np.sqrt(np.diag(np.cov(places, aweights=weights))) * sizes


@pytest.mark.parametrize("offset", [0, 100])
@pytest.mark.slow
def test_oblique_segments_are_used_as_such(write, offset):
    path = write(segments=[(k, k, RINGS - abs(k)) for k in range(-5, 6)], offset=offset)
    result, rebinned = (sinobench.reconstruct(path, "masked-mlem", rebin=r) for r in (False, True))
    assert centre(result) == pytest.approx([40, 15, -24], abs=0.4)
    assert spread_mm(result)[0] < 4.2 < 5 < spread_mm(rebinned)[0]
    assert result.image.sum() == pytest.approx(rebinned.image.sum(), rel=0.05)
    assert result.scan.sinogram.equal(rebinned.scan.sinogram)


@pytest.mark.parametrize(
    ("keys", "form"),
    [
        ({}, {}),
        ({"TOF mashing factor": 3}, {"offset": -70, "arc": False}),
        ({"TOF bin order": "{0,1,-1,2,-2,3,-3,4,-4}"}, {"order": [4, 5, 3, 6, 2, 7, 1, 8, 0]}),
    ],
)
@pytest.mark.slow
def test_time_bins_place_the_blob_where_a_gap_would_smear_it(write, keys, form):
    path = write(TIMING | keys, segments=SPAN_3, times=9, **form)
    scenario = Scenario("narrow", (Wedge(150, 15),), Geometry(41, 5, 48), iterations=30)
    result, untimed = (
        sinobench.reconstruct(path, "masked-mlem", scenario, rebin=r) for r in (False, True)
    )
    assert "time bins at" in result.notes[-3]
    assert centre(result) == pytest.approx([40, 15, -24], abs=1.5)
    assert spread_mm(result)[1] < 0.7 * spread_mm(untimed)[1]
    assert result.image.sum() == pytest.approx(untimed.image.sum(), rel=0.05)


def test_another_timing_resolution_than_the_headers_is_refused(write):
    scenario = Scenario("other", (), Geometry(41, 5, 48), tof_ps=500)
    with pytest.raises(InputError, match="is 300 ps, but the scenario's tof_ps is 500"):
        load_acquisition(write(TIMING, times=9), scenario, Rebinning(), volumetric=True)


@pytest.mark.slow
def test_untimed_corrections_apply_to_timed_data(write):
    path = write(TIMING, times=9)
    files = {
        role: write(name=role, values=lambda *line, value=value: value * ones(*line))
        for role, value in [("attenuation", 0.25), ("normalisation", 2), ("background", 9)]
    }
    plain, data = (
        load_acquisition(path, None, Rebinning(), volumetric=True, **each) for each in ({}, files)
    )
    assert np.allclose(data.volumetric.factors, plain.volumetric.factors / 8, atol=1e-6)
    middle = np.s_[7, :, data.volumetric.mask.shape[2] // 2, :, 15:25]
    per_line = data.volumetric.background[middle].sum() / plain.volumetric.factors[middle].sum()
    assert per_line == pytest.approx(data.volumetric.projector.binning.time_bin_mm / 30, rel=0.01)


@pytest.mark.parametrize("role", ["normalisation", "attenuation"])
@pytest.mark.parametrize("marker", [0, -1, 1e20, 3e38, 1e-20, 1e9, np.inf, np.nan])
def test_every_marker_of_dead_bins_makes_a_gap(write, tmp_path, role, marker):
    def factors(phi, s, plane, slope):
        return np.where((phi > 1) | (plane == 0), marker, 2 + np.cos(s / 50))

    path, stored = write(), write(name="marked", values=factors)
    data = load(path, **{role: stored})
    mask = data.scan.mask.numpy()[..., 1:-1]
    assert mask[:-1, 33:].all()  # STIR's views run the other way
    assert not mask[:, 1:33].any()
    assert not mask[-1].any()
    assert 0.3 < data.scan.factors[..., 1:-1].min() < data.scan.factors.max() <= 2

    np.save(tmp_path / "marked.npy", np.where(data.scan.mask, 2, marker))
    assert load(path, **{role: tmp_path / "marked.npy"}).scan.mask.equal(data.scan.mask)


def test_zeros_among_survival_probabilities_are_dead_bins(write):
    def survival(phi, s, plane, slope):
        return np.where(phi > 1, 0, np.exp(-np.clip(2 - abs(s) / 30, 0, None)))

    mask = load(write(), attenuation=write(name="survival", values=survival)).scan.mask
    assert mask[:, :, 20].all(0).tolist() == [not 0 < view < 33 for view in range(48)]


def test_an_interfile_image_attenuates_and_reaches_the_method(write, tmp_path):
    water = np.zeros((2 * RINGS - 1, 41, 41), "<f4")
    water[:8, 10:20, 20:36] = 0.096  # STIR's z, y and x: 50 mm thick, right of the axis
    water.tofile(tmp_path / "mu.v")
    keys = {"!INTERFILE": "", "name of data file": "mu.v", "imagedata byte order": "LITTLEENDIAN"}
    keys |= {"number format": "float", "number of bytes per pixel": 4, "number of dimensions": 3}
    for axis, size, step_mm in zip((3, 2, 1), water.shape, (4, 5, 5), strict=True):
        keys |= {f"matrix size [{axis}]": size, f"scaling factor (mm/pixel) [{axis}]": step_mm}
    (tmp_path / "mu.hv").write_text("".join(f"{key} := {value}\n" for key, value in keys.items()))
    data = load(write(), attenuation=tmp_path / "mu.hv")
    assert np.allclose(data.scan.attenuation, water[::-1] / 10)
    assert float(data.scan.factors[-1, 0, 28]) == pytest.approx(np.exp(-0.48), rel=1e-3)
    assert tmp_path / "mu.v" in data.files
    assert data.fractions == (0, 0)  # the blob was projected without scatter


@pytest.mark.parametrize("name", ["PRT-1", "rpt"])
@pytest.mark.parametrize("unknown", [None, -1])
def test_a_named_scanner_fills_in_what_the_header_leaves_out(write, name, unknown):
    keys = ["Default bin size (cm)", "Distance between rings (cm)", "Inner ring diameter (cm)"]
    left_out = dict.fromkeys(keys, unknown) | {"View offset (degrees)": None}
    source = read_projections(write(left_out | {"originating system": name}))
    assert (source.bin_mm, source.plane_mm) == pytest.approx((3.1088, 3.375))
    assert source.radius_mm == pytest.approx(373 + 5)  # the header's own depth of interaction
    assert source.phi_degrees[0] == 0


def test_an_absent_view_offset_is_zero_even_if_the_named_scanner_has_one(write):
    path = write({"originating system": "ECAT 953", "View offset (degrees)": None})
    assert read_projections(path).phi_degrees[0] == 0


def test_a_named_scanner_gives_the_timing(write):
    source = read_projections(write({"originating system": "GE Discovery 690"}, times=11))
    assert (source.tof_ps, source.time_bin_mm) == pytest.approx((550, 66.70), abs=0.01)


def test_segments_are_rebinned_if_the_ring_is_unknown(write):
    keys = ["Inner ring diameter (cm)", "Number of detectors per ring"]
    data = load_acquisition(write(dict.fromkeys(keys)), None, Rebinning(), volumetric=True)
    assert data.volumetric is None
    assert "lacks the ring's diameter" in data.notes[1]


@pytest.mark.parametrize("offset", [0, 1.9])
def test_a_scaling_factor_changes_the_units_but_not_the_effective_counts(write, offset):
    def counts(*line):
        return np.random.default_rng(int(line[2])).poisson(blob(*line) / 50 + 1)

    plain = load(write(values=counts, offset=offset))
    scaled = load(write({"image scaling factor[1]": 1.001}, values=counts, offset=offset))
    assert plain.scan.noisy
    assert scaled.scan.noisy
    assert (plain.count_unit, scaled.count_unit) == pytest.approx((1, 1.001))
    assert np.allclose(scaled.scan.sinogram, plain.scan.sinogram)


def test_a_header_as_people_save_it(write):
    path = write({"data offset in bytes[1]": 8, "image scaling factor[1]": 2})
    raw = path.with_suffix(".s")
    total = np.fromfile(raw, "<f4").sum()
    raw.write_bytes(b"preamble" + raw.read_bytes())
    text = path.read_text().replace("Number of rings := 8", "\t!NUMBER_OF  rings:=8 ; eight")
    text = "; M\xfcller's scan\n\n" + text.replace("{7,8,7}", "{ 7, \\\n 8, 7 }")
    for encoding in ("utf-8-sig", "cp1252"):
        path.write_text(text, encoding, newline="\r\n")
        assert load(path).scan.sinogram.numpy().sum() == pytest.approx(2 * total)


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"!matrix size [1]": 41}, "data.s is cut short"),
        ({"!matrix size [1]": 39}, "data.s is too long"),
        ({"!matrix size [1]": 10**9}, "outside the limits"),
        ({"!matrix size [1]": 40.5}, "whole number"),
        ({"!matrix size [4]": 2}, "one entry per segment"),
        ({"Number of rings": 3}, "do not fit 3 rings"),
        ({"name of data file": "gone.s"}, "gone.s does not exist"),
        ({"Default bin size (cm)": None}, "lacks 'default bin size"),
        ({"Default bin size (cm)": "0,5"}, "one number"),
        ({"Default bin size (cm)": -1}, "lacks 'default bin size"),
        ({"Distance between rings (cm)": "wide"}, "must be numeric"),
        ({"number of time frames": 3}, "3 time frames"),
        ({"!number format": "ASCII"}, "number format 'ascii'"),
        ({"imagedata byte order": "native"}, "byte order"),
        ({"matrix axis label [1]": "x"}, "not those of STIR"),
        ({"%SMS-MI version number": 3.4}, "Siemens"),
        ({"!PET data type": "Image"}, "an image"),
        ({"!type of data": "Tomographic"}, "only PET"),
        ({"Scanner geometry (BlocksOnCylindrical/Cylindrical/Generic)": "Generic"}, "'generic'"),
        ({"!INTERFILE": None}, "not an Interfile header"),
    ],
)
def test_bad_headers_are_refused_by_name(write, keys, cause):
    with pytest.raises(InputError, match=rf"data\.hs: .*{cause}"):
        load(write(keys))


def test_precorrected_data_are_refused(write):
    with pytest.raises(InputError, match="give the prompts"):
        load(write(values=lambda *line: blob(*line) - 5))


def test_smalllong_gives_stirs_image(real_data):
    """The figures are those of STIR 6.3's OSMAPOSL: 50 iterations of one subset, saved as NIfTI."""
    result = sinobench.reconstruct(real_data / "interfile" / "smalllong.hs", "masked-mlem")
    labels, count = ndimage.label(result.image > 0.5)
    centres = ndimage.center_of_mass(result.image, labels, range(1, count + 1))
    places = sorted((result.affine @ [*index, 1])[:3].tolist() for index in centres)
    assert np.allclose(places, [[-49.5, -30, -56.2], [40.2, 30, -8.2], [90, -25.5, -39]], atol=0.5)
    assert np.median(result.image[result.image > 0.04]) == pytest.approx(0.0872, rel=0.01)


def test_other_real_headers(real_data):
    assert load(real_data / "interfile" / "scatter_cylinder.hs").grid.voxel_mm[0] == 19.62
    for name, cause in {
        "PET_Interfile_header.hs": "does not exist",
        "PET_TOF_Interfile_header_Signa_PETMR.hs": "does not exist",
        "template_span11.hs": "does not exist",
        "Utahscat600k_ca_seg4.hs": "does not exist",
        "mMR_sinogram.s.hdr": "Siemens",
        "root_header.hroot": "header for a ROOT file",
    }.items():
        with pytest.raises(InputError, match=cause):
            load(real_data / "interfile" / "headers_only" / name)
