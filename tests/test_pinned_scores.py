"""End-to-end scores of every bundled method. A change that moves one needs a new version."""

from pathlib import Path

import pandas as pd
import pytest

import sinobench
from sinobench.plugin import builtin

PINNED = pd.read_csv(Path(__file__).with_name("pinned_scores.csv"))
TOLERANCES = {
    "psnr": 0.01,
    "ssim": 1e-3,
    "gap_nrmse": 1e-3,
    "suvmean_bias": 0.1,
    "lesion_response": 2e-3,
}


@pytest.mark.parametrize("scenario", PINNED.scenario.unique())
@pytest.mark.slow
def test_freshly_computed_scores_equal_the_pinned_ones(monkeypatch, scenario):
    wanted = [metric for metric in builtin.STANDARD_METRICS if metric.name in TOLERANCES]
    monkeypatch.setattr(builtin, "STANDARD_METRICS", wanted)  # detectability reruns 8 to 16 times
    pinned = PINNED[PINNED.scenario == scenario].set_index("method")
    found = sinobench.run(
        "all", scenario, patients=2, slices=2, lesion_response=True, baselines=True, out=None
    ).set_index("method")
    for metric, tolerance in TOLERANCES.items():
        assert found[metric].to_dict() == pytest.approx(pinned[metric].to_dict(), abs=tolerance)
