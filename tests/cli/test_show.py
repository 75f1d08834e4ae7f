import json
import re
from pathlib import Path

import numpy as np
import pytest
from matplotlib.figure import Figure

import sinobench
from sinobench.io.images.nifti import write_nifti
from sinobench.report import slice_figure

AWKWARD = "@$\\x{$[red]'"
SMALL_3D = """
base = "walk-through-3d"
length_mm = 75
geometry = {pixels = 32, pixel_mm = 18.75, views = 48}
"""


@pytest.fixture
def show(cli, tiny_plugin):
    plugins = "--plugin", tiny_plugin, "--plugin", tiny_plugin.with_name("odd_methods.py")
    return lambda *more: cli("show", *plugins, "-s", "tiny", "--data", "blobs", *more)


@pytest.fixture
def panels(monkeypatch):
    """The pictures of the figure that is saved, by their title's first words."""
    found, save = {}, Figure.savefig

    def saving(figure, path):
        for axes in figure.axes:
            found.setdefault(re.split("[,;]", axes.get_title())[0], []).extend(axes.images)
        save(figure, path, dpi=30)

    monkeypatch.setattr(Figure, "savefig", saving)
    return found


def test_each_kind_of_panel_has_one_scale(show, panels):
    assert show("-m", "sampler", "-m", AWKWARD).code == 0
    assert Path("show.png").read_bytes().startswith(b"\x89PNG")
    for titles, count in [
        (["Limited", "True", "Predicted"], 4),
        (["Difference from true"], 2),
        (["Truth", "Full-angle MLEM", "Reconstruction"], 4),
        (["Absolute error"], 2),
    ]:
        scales = [picture.get_clim() for title in titles for picture in panels[title]]
        assert (len(scales), len(set(scales))) == (count, 1)
    assert "Spread of samples" not in panels
    assert all(axes.images for axes in panels["Truth"][0].figure.axes)
    truth, image, error = (
        panels[title][0].get_array() for title in ("Truth", "Reconstruction", "Absolute error")
    )
    assert (error == abs(image - truth)).all()


@pytest.mark.slow
def test_in_3d_there_are_coronal_views_and_rebinned_methods_have_their_own_sinograms(show, panels):
    Path("3d.toml").write_text(SMALL_3D)
    result = show("-s", "3d.toml", "-m", "sampler", "-m", "masked-mlem")
    assert (result.code, result.err.strip()) == (0, "Wrote show.png")
    native, rebinned = (picture.get_array() for picture in panels["True"])
    assert len(native) < len(rebinned) == 48
    assert panels["Projected from the image"][0].get_array().shape == native.shape
    assert panels["Predicted"][0].get_clim() == panels["True"][1].get_clim()
    titles = "Truth", "Coronal truth", "Coronal reconstruction"
    assert len({picture.get_clim() for title in titles for picture in panels[title]}) == 1
    truth, image, error = (
        panels[f"Coronal {title}"][-1] for title in ("truth", "reconstruction", "absolute error")
    )
    assert (error.get_array() == abs(image.get_array() - truth.get_array())).all()
    assert truth.axes.get_ylim() == (0, 4)  # the head is up


@pytest.mark.slow
def test_a_3d_scanner_is_drawn_from_the_side_too(cli, panels):
    assert cli("show", "-s", "walk-through-3d").code == 0
    assert "From the side: 225 mm long" in panels
    assert "Sensitivity on the axis: 21.7 % at the centre" in panels


@pytest.mark.slow
def test_the_others_are_drawn_when_one_fails_or_declines(show, panels):
    result = show("-s", "tiny-noisy", "-m", "crash", "-m", "quiet-only", "-m", "masked-mlem")
    assert result.code == 1
    assert "crash failed in tiny-noisy: ZeroDivisionError" in result.err
    assert "it cannot bear noise" in result.err
    assert len(panels["Reconstruction"]) == 1


def study(hottest, marked=True):
    """Write a disc with a lesion in rows 10 to 12 and columns 18 to 21, and return its folder."""
    y, x = np.indices((32, 32))
    lesion = (abs(y - 11) < 2) & (abs(x - 19.5) < 2)
    activity = 1.5 * (np.hypot(x - 16, y - 16) < 10) + 5 * lesion
    activity[12, 21] = hottest
    affine = np.diag([18.75, 18.75, 18.75, 1])[[2, 1, 0, 3]]
    write_nifti(Path("p/SUV.nii.gz"), activity[None], affine)
    if marked:
        write_nifti(Path("p/SEG.nii.gz"), lesion[None], affine)
    return "p"


@pytest.mark.parametrize("marked", [True, False])
@pytest.mark.slow
def test_a_hot_lesion_is_not_saturated_and_the_body_still_shows(show, panels, marked):
    assert show("-m", "masked-mlem", "--data", study(90, marked), "--images-only").code == 0
    (picture,) = panels["Truth"]
    assert picture.norm.vmax >= 90
    assert picture.norm(1.5) == pytest.approx(0.1, abs=0.01)
    assert sum(map(len, panels.values())) == 3


@pytest.mark.slow
def test_window_zoom_outlines_and_profiles(show, panels):
    options = "--window 1,7 --zoom 3 --outlines --profile"
    assert show("-m", "linear", "--data", study(9), *options.split()).code == 0
    (picture,) = panels["Reconstruction"]
    axes = picture.axes
    assert picture.get_clim() == (1, 7)
    assert (np.mean(axes.get_xlim()), np.mean(axes.get_ylim())) == pytest.approx((20, 11.5))
    assert np.ptp(axes.get_xlim()) == pytest.approx((19 + 60 / 18.75) / 3)
    corners = np.concatenate(axes.collections[0].get_segments())
    assert (corners.min(0).tolist(), corners.max(0).tolist()) == ([18, 10], [22, 13])
    profiles = [each for each in axes.figure.figure.axes if each.get_title().startswith("Profile")]
    for each, cut in zip(profiles, (np.s_[12, 16:24], np.s_[7:16, 21]), strict=True):
        truth, _, method = each.lines
        assert dict(truth.get_xydata().tolist())[0] == 9
        assert list(method.get_ydata()) == list(picture.get_array()[cut])


@pytest.mark.slow
def test_the_spread_is_drawn_on_request_and_set_against_the_error(show, panels):
    assert "no spread to draw" in show("-m", "linear", "--spread").err
    assert show("-m", "sampler", "--spread").code == 0
    (picture,) = panels["Spread of samples"]
    assert "% of the error's size" in picture.axes.get_title()


@pytest.mark.slow
def test_python_draws_too(tiny, tmp_path, panels):
    file = sinobench.show(
        ["linear"] * 5, tiny.TINY, tiny.BLOBS, out=tmp_path / "a.svg", images_only=True
    )
    assert (file.exists(), sum(map(len, panels.values()))) == (True, 7)
    with pytest.raises(sinobench.InputError, match="window must be"):
        sinobench.show("linear", window=5, out=file)


@pytest.mark.slow
def test_with_no_method_it_draws_the_scanner(cli, panels):
    Path("$x{$.toml").write_text('base = "walk-through"\ngeometry.pixels = 32')
    assert cli("show", "-s", "$x{$.toml", "--out", "new/scanner.pdf").code == 0
    assert Path("new/scanner.pdf").read_bytes().startswith(b"%PDF")
    assert sorted(pictures[0].get_array().shape for pictures in panels.values()) == [
        (32, 32),
        (180, 32),
    ]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("-m linear --patient nobody", "no patient 'nobody' in its test split, only test-0"),
        ("-m linear --slice 9", "slice 9 of test-0 is not scored; 3 is nearest"),
        ("-m linear --draw 2", "draw must be from 1 to the number of draws"),
        ("-m linear --split train", "the split must be test or validation"),
        ("-m linear --out scan.nii", "must end in .png"),
        ("-m linear:nothing=1", "no option 'nothing'"),
        ("--slice 1", "name a --method"),
        ("--zoom 2", "name a --method"),
        ("-m linear --zoom nan", "zoom must be from 1 to 100"),
        ("-m linear --window 5,1", "window must be a low and a higher value"),
        ("-m linear --window 0-5", "not of the form HIGH or LOW,HIGH"),
    ],
)
def test_bad_input_writes_nothing(show, arguments, message):
    result = show(*arguments.split())
    assert result.code == 2
    assert message in result.err
    assert not list(Path().iterdir())


def test_a_real_slice_has_the_score_that_run_gave_it(cli, real_data, monkeypatch):
    Path("coarse.toml").write_text('base = "walk-through"\ngeometry = {pixels = 32, views = 36}')
    selection = "-m", "linear", "-s", "coarse.toml", "--data", real_data / "whole-body"
    (row,) = json.loads(cli("run", *selection, "--slices", 1, "--json").out)
    views = []
    monkeypatch.setattr(slice_figure, "draw_slice", lambda view, *_: views.append(view))
    assert cli("show", *selection, "--slices", 1).code == 0
    assert views[0].answers[0].psnr == pytest.approx(row["metrics"]["psnr"]["mean"], abs=1e-3)
