from pathlib import Path

import nibabel
import pytest

import sinobench


@pytest.mark.slow
def test_saved_images_overlay_the_source_that_gate_simulated(simulated, tmp_path):
    sinobench.run("masked-mlem", data=simulated, out=None, save=tmp_path / "images")
    source = nibabel.load(simulated / "anna" / "activity.nii.gz")
    (made,) = map(nibabel.load, Path(tmp_path, "images").rglob("masked-mlem.nii.gz"))
    assert made.affine == pytest.approx(source.affine)
    assert made.get_fdata().sum() == pytest.approx(source.get_fdata().sum(), rel=0.15)
