import csv
import html
import json
import re
import shutil
import subprocess
from pathlib import Path
from types import SimpleNamespace

import nibabel
import numpy as np
import pytest

from sinobench.board.entry import read_board
from sinobench.board.standing import read_standings


class Desk:
    """An entrant's folder, with its own copy of the plugins."""

    def __init__(self, cli):
        self.cli = cli
        self.plugins = ["--plugin", "tiny_plugin.py", "--plugin", "entrants.py"]

    def run(self, method, *more, data="generated", scenario="tiny"):
        done = self.cli("run", "-m", method, "-s", scenario, "--data", data, *self.plugins, *more)
        assert done.code == 0, done.err

    def add(self, *more):
        return self.cli("leaderboard", "add", *self.plugins, *more)

    def enter(self, method, *more):
        self.run(method, *more)
        done = self.add()
        assert done.code == 0, done.err

    def verify(self, *more):
        return self.cli("leaderboard", "verify", "--receipts", "receipts", *self.plugins, *more)

    def commit(self):
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.org"]
        for words in ["init"], ["add", "leaderboard"], [*identity, "commit", "-m", "Enter"]:
            subprocess.run(["git", *words], check=True, capture_output=True)

    def entries(self):
        return {entry.run.setup.method: entry for entry in read_board(Path("leaderboard"))}

    def standing(self, method):
        entry = self.entries()[method]
        return read_standings([entry], Path("receipts"))[entry.name]

    def file(self, method, suffix):
        return Path("leaderboard", self.entries()[method].name + suffix)

    def edit_head(self, method, change):
        path = self.file(method, ".json")
        head = json.loads(path.read_text())
        change(head)
        path.write_text(json.dumps(head))

    def edit_rows(self, method, change):
        path = self.file(method, ".csv")
        rows = list(csv.DictReader(path.read_text().splitlines()))
        change(rows)
        with path.open("w") as file:
            writer = csv.DictWriter(file, rows[0])
            writer.writeheader()
            writer.writerows(rows)


@pytest.fixture
def desk(cli, tiny_plugin):
    for file in tiny_plugin, Path(__file__).with_name("entrants.py"):
        shutil.copy(file, ".")
    return Desk(cli)


@pytest.fixture
def scans(tiny):
    for patient in "ab":
        activity = tiny.load(patient, tiny.GRID).activity.T
        Path("ward").mkdir(exist_ok=True)
        nibabel.save(
            nibabel.Nifti1Image(activity, np.diag([18.75, 18.75, 3, 1])), f"ward/{patient}.nii"
        )
    return Path("ward").absolute()


@pytest.fixture(scope="session")
def viewer_cases():
    """Reads a site's viewer: each case's `scenario`, `slice`, `html` and methods' `captions`."""

    def read(site):
        page = Path(site, "viewer.html").read_text(encoding="utf-8")
        cases = []
        for part in page.split('<div class="case"')[1:]:
            names = map(
                html.unescape, re.match(r' data-scenario="(.*?)" data-slice="(.*?)"', part).groups()
            )
            figures = re.findall(r'data-method="([^"]+)".*<figcaption>(.*)</figcaption>', part)
            captions = {html.unescape(name): html.unescape(text) for name, text in figures[::-1]}
            cases.append(
                SimpleNamespace(
                    **dict(zip(["scenario", "slice"], names, strict=True)),
                    html=part,
                    captions=captions,
                )
            )
        return cases

    return read
