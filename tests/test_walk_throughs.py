"""The walk-throughs' files and commands, as the docs print them, on few and coarse voxels."""

import re
import shlex
from dataclasses import replace
from pathlib import Path

import pytest
from matplotlib.figure import Figure

from sinobench.api.request import Request
from sinobench.io.images.nifti import write_nifti
from sinobench.plugin.registry import Registry

DOCS = Path(__file__).parents[1] / "docs"


@pytest.fixture(autouse=True)
def small(monkeypatch, tiny):
    resolve, check, save = Registry.scenario, Request.__post_init__, Figure.savefig

    def limit(request):
        vars(request).update(patients=2, slices=1, draws=min(request.draws, 2))
        check(request)

    monkeypatch.setattr(Request, "__post_init__", limit)
    monkeypatch.setattr(Registry, "scenario", lambda *a: replace(resolve(*a), geometry=tiny.GRID))
    monkeypatch.setattr(Figure, "savefig", lambda figure, path: save(figure, path, dpi=30))


@pytest.mark.parametrize("page", ["evaluate-a-method.md", "choose-a-scanner.md"])
@pytest.mark.slow
def test_every_command_works_and_writes_the_files_that_the_page_names(cli, tiny, page):
    for patient in "ab":
        volume = tiny.load(patient, tiny.GRID)
        write_nifti(Path(f"scans/{patient}/SUV.nii.gz"), volume.activity, volume.affine)
        write_nifti(Path(f"scans/{patient}/SEG.nii.gz"), volume.lesions, volume.affine)

    text = (DOCS / page).read_text("utf-8")
    for language, block in re.findall(r"```(\w+)\n(.*?)```", text, re.DOTALL):
        if language != "sh":  # a file, named in its first line
            Path(block.split()[1]).write_text(block)
            continue
        for line in block.replace("\\\n", "").splitlines():
            program, *arguments = shlex.split(line)
            done = cli(*arguments)
            assert (program, done.code, "Warning" in done.err) == ("sinobench", 0, False), done.err

    named = set(re.findall(r"[\w/]+\.(?:png|pdf|tex|csv)\b", text))
    assert len(named) >= 4
    assert all(Path(name).stat().st_size > 500 for name in named)
