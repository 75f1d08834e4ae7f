"""A large 2D study is scored in slabs, with the scores that it would get whole."""

from dataclasses import replace

import numpy as np
import pytest
import torch

import sinobench
from sinobench.acquisition.subject import Subject
from sinobench.api.request import Request
from sinobench.plugin import apply
from sinobench.runs import scoring
from sinobench.runs.plan import CEILING, REFERENCE_CHOICES

pytestmark = pytest.mark.slow


@pytest.fixture
def subject(tiny):
    """Ten unlike slices with a CT, and lesions in slices 1 to 2, 6 and 9."""
    parts = [tiny.load(str(number), tiny.GRID) for number in range(10)]
    activity = np.stack([part.activity[0] for part in parts])
    lesions = np.zeros(activity.shape, bool)
    lesions[[1, 2, 6, 9], 15:17, 14:17] = True
    volume = sinobench.Volume(activity, parts[0].voxel_mm, lesions, 0.0096 * (activity > 0))
    return Subject.prepare("a", volume, tiny.GRID)


@pytest.fixture
def score(subject, tiny, monkeypatch):
    """Scores the subject in batches of two slices. Returns the results and the draws reported."""
    monkeypatch.setitem(apply.BATCH_SIZE, "cpu", 2)
    data = sinobench.Dataset("one", lambda split: ["a"], lambda *_: subject.volume, str)

    def scored(methods, scenario=tiny.TINY, voxels=1, metrics=(), references=(), **options):
        monkeypatch.setattr(scoring, "SLAB_VOXELS", voxels)
        plan, begun = Request(methods, scenario, data, **options).plan(), []
        plan.registry.metrics |= {metric.name: metric for metric in metrics}
        choices = [*plan.choices, *references]
        found = scoring.score(plan, subject, scenario, choices, begun.append)
        return {c.spec: result for c, result in found}, sorted(c.spec for c in begun)

    return scored


def random_fill(scan):
    return sinobench.Sinogram(torch.rand(scan.sinogram.shape) * scan.sinogram.mean())


def test_slabs_cut_no_lesion_and_share_what_is_known_of_the_volume(subject):
    assert subject.slab_ranges(2) == [slice(0, 4), slice(4, 6), slice(6, 8), slice(8, 10)]
    slab = subject.slab(slice(6, 8))
    assert torch.equal(slab.truth[slab.lesions[0]], subject.truth[subject.lesions[1]])
    assert (len(slab.lesions), slab.peak) == (1, subject.activity.max())
    assert slab.water is subject.water


@pytest.mark.parametrize("kind", ["TINY", "NOISY"])
def test_slabs_give_the_scores_of_the_whole_study(score, tiny, kind):
    methods = ["masked-mlem", sinobench.Method("random", random_fill)]
    (found, begun), (whole, expected) = (
        score(methods, getattr(tiny, kind), voxels, references=REFERENCE_CHOICES[:2], draws=2)
        for voxels in (1, 2**24)
    )
    assert begun == expected
    for spec, result in whole.items():
        assert "suvmax_bias" in result.metrics
        assert found[spec].metrics == pytest.approx(result.metrics, rel=1e-4, abs=1e-4)
        assert np.allclose(found[spec].slice_psnr, result.slice_psnr, atol=0.011)


@pytest.mark.parametrize(
    ("fields", "options", "sizes"),
    [
        ({}, {}, [10]),
        ({"whole_study": False}, {}, [4, 2, 2, 2]),
        ({"whole_study": lambda subject: subject.study == "a"}, {}, [10]),
        ({"whole_study": False}, {"lesion_response": True}, [10]),
    ],
)
def test_a_metric_sees_the_whole_study_unless_it_allows_slabs(score, fields, options, sizes):
    seen = []
    metric = sinobench.Metric("size", lambda outcome: seen.append(len(outcome.image)), **fields)
    score("masked-mlem", metrics=[metric], **options)
    assert seen == sizes


def test_a_method_with_context_gets_all_slices_beside_one_that_gets_slabs(score):
    seen = []
    method = sinobench.Method("all-slices", lambda s: seen.append(len(s)) or random_fill(s))
    found, _ = score(["masked-mlem", replace(method, context=True)])
    assert seen == [10]
    assert [result.slices for result in found.values()] == [10, 10]


def test_a_method_with_a_reach_gets_each_slab_with_its_neighbours(score):
    def smoothed(scan):
        seen.append(len(scan))
        image = scan.mlem()
        return sinobench.Image((image + torch.cat([image[:1], image[:-1]])) / 2)

    seen, method = [], sinobench.Method("whole", smoothed, context=True)
    found, _ = score([method, replace(method, name="near", reach=1)])
    assert seen[0] == 10 > max(seen[1:])
    assert found["near"].metrics == pytest.approx(found["whole"].metrics, rel=1e-4)


@pytest.mark.parametrize("error", [ValueError, sinobench.Unsupported])
def test_a_method_that_refuses_a_later_slab_gets_no_score(score, error):
    def refuse(scan):
        if scan.positions_mm[0] > 15:
            raise error("too far")
        return random_fill(scan)

    found, _ = score([sinobench.Method("refuse", refuse), "masked-mlem"])
    assert "too far" in str(found["refuse"])
    assert not getattr(found["refuse"], "metrics", None)
    assert len(found["masked-mlem"].slice_psnr[0]) == 10


def test_the_ceiling_is_given_the_slices_that_its_method_needs():
    plan = Request(CEILING, "walk-through").plan()
    method = plan.choices[0].method
    assert REFERENCE_CHOICES[-1].method.reach == method.reach(plan.scenarios[0])
