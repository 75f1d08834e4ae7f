import runpy
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import pytest


@pytest.fixture(scope="session")
def transport():
    """The Monte Carlo's names. Each simulation runs once."""
    names = runpy.run_path(str(Path(__file__).with_name("photon_transport.py")))
    return SimpleNamespace(Water=names["Water"], coincidences=cache(names["coincidences"]))
