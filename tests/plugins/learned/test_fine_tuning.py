import shutil

import pytest
from safetensors.torch import load_file

import sinobench
from sinobench_learned import WEIGHTS

pytestmark = pytest.mark.slow


@pytest.fixture
def train(cli, tiny_plugin):
    def run(method, out, *more):
        data = ["--data", "blobs", "-s", "tiny-noisy", "--plugin", tiny_plugin, "--device", "cpu"]
        return cli("train", "-m", method, *data, "--out", out, "--steps", 1, *more)

    return run


@pytest.mark.parametrize("method", ["unrolled", "sd-control"])
def test_it_starts_from_the_bundled_weights_and_names_them(train, tmp_path, method):
    assert train(f"{method}:weights=bundled", "a").code == 0
    folders = WEIGHTS / method, tmp_path / "a"
    before, after = (load_file(folder / "model.safetensors") for folder in folders)
    assert 0 < max((after[name] - before[name]).abs().max() for name in before) < 0.01
    parent, card = map(sinobench.Card.read, folders)
    assert card.recipe == parent.recipe
    assert card.lineage[-1]["steps"] == parent.details["steps"]


def test_the_card_keeps_every_training_and_every_patient(train, cli, tmp_path):
    assert train("unrolled:stages=1,width=8", "a").code == 0
    more = ["-s", "gap60", "--steps", 1, "--batch-size", 2, "--device", "cpu"]
    assert cli("train", "-m", "unrolled:weights=a", *more, "--out", "b").code == 0
    shutil.rmtree(tmp_path / "a")
    assert train("unrolled:weights=b", "c").code == 0
    assert set(sinobench.Card.read(tmp_path / "b").studies) > {"train-0", "validation-2"}
    assert sinobench.Card.read(tmp_path / "b").all_data == "blobs, phantoms"
    assert "another lineage" in train("unrolled:stages=1,width=8", "c", "--steps", 2).err
    lineage = sinobench.Card.read(tmp_path / "c").lineage
    assert [each["data"] for each in lineage] == ["blobs", "phantoms"]


@pytest.mark.parametrize(
    ("method", "size", "recipe"),
    [("unrolled", "stages=1,width=8", "standard"), ("sd-control", "width=16", "compact")],
)
def test_2d_weights_carry_over_to_the_3d_recipe(train, tmp_path, method, size, recipe):
    assert train(f"{method}:{size}", "flat", "--recipe", recipe).code == 0
    assert train(f"{method}:weights=flat,{size}", "deep", "--recipe", f"{recipe}-3d").code == 0
    flat, deep = (load_file(tmp_path / name / "model.safetensors") for name in ("flat", "deep"))
    for name, values in flat.items():
        assert (deep[name][tuple(map(slice, values.shape))] - values).abs().max() < 0.01
    assert [sinobench.Card.read(tmp_path / n).volumetric for n in ("flat", "deep")] == [False, True]


@pytest.mark.parametrize(
    ("method", "out", "more", "cause"),
    [
        ("unrolled:weights=a", "a", [], "would overwrite"),
        ("unrolled:weights=nowhere", "b", [], "not a checkpoint"),
        ("unrolled:weights=a,width=16", "b", [], "leave out width"),
        ("unrolled:weights=a", "b", ["--recipe", "standard"], "do not fit"),
        ("sd-control:weights=a", "b", [], "is for unrolled"),
    ],
)
def test_a_bad_start_is_named(train, tmp_path, method, out, more, cause):
    train("unrolled:stages=1,width=8", "a")
    done = train(method, out, *more)
    assert (done.code, cause in done.err) == (2, True)
    assert not (tmp_path / "b").exists()
