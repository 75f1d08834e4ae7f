import re
from pathlib import Path

import pytest
from matplotlib.colors import to_rgba
from matplotlib.image import imread

from sinobench.board.site.pictures import OUTLINE_COLOUR


@pytest.mark.slow
def test_the_viewer_shows_timed_and_3d_scenarios_with_their_lesions(cli, tiny_plugin):
    Path("timed.toml").write_text('base = "tiny-noisy"\ntof_ps = 400')
    Path("long.toml").write_text('base = "tiny"\nlength_mm = 75')
    shared = "--scenario", "timed.toml", "--scenario", "long.toml", "--data", "blobs"
    shared += "--plugin", tiny_plugin
    assert cli("run", "-m", "linear", *shared, "--patients", 1).code == 0
    assert cli("leaderboard", "build", "--site", "site", "--from", "results", *shared).code == 0

    page = Path("site/viewer.html").read_text(encoding="utf-8")
    timed, long = page.split('<div class="case"')[1:]
    assert ("Coronal" in timed, "Coronal" in long) == (False, True)
    assert re.search(r"≥ [\d.e+]+ counts", timed)
    for strip in (strip for case in (timed, long) for strip in case.split("<h2>")[1:]):
        rebinned, own = strip.startswith("Sinogram, rebinned"), strip.startswith("Sinogram, summed")
        assert ("linear (rebinned)" in strip, "masked-mlem" in strip) == (not own, not rebinned)
        for source in re.findall(r'src="(.*?)"', strip):
            green = abs(imread(Path("site", source)) - to_rgba(OUTLINE_COLOUR)).max(-1) < 0.01
            assert green.any() == (not strip.startswith("Sinogram"))
    results = Path("site/results/blobs/long.html").read_text(encoding="utf-8")
    assert 'viewer.html#scenario=long&amp;b=linear"' in results
