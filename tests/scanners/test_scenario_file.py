import re
from dataclasses import replace

import numpy as np
import pytest

import sinobench
from sinobench.scanners.scenario_file import read_scenario

KNOWN = {scenario.name: scenario for scenario in sinobench.STANDARD_SCENARIOS}
PANELS = '[missing]\nkind = "panels"\nwidth_mm = 700\nseparation_mm = 500\n'
WEDGE = '[[missing]]\nkind = "wedge"\ngap_degrees = 60\n'
BASE = 'base = "gap60"\n'


@pytest.fixture
def read(tmp_path):
    def read(text, name="mine.toml", encoding="utf-8"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return read_scenario(tmp_path / name, KNOWN)

    return read


def test_without_counts_the_physics_is_the_papers(read):
    scenario = read(WEDGE)
    assert (scenario.name, scenario.hash) == ("mine", KNOWN["gap60"].hash)


def test_counts_alone_bring_the_clinical_physics(read):
    assert read("counts = 3e5\n" + PANELS).hash == KNOWN["walk-through"].hash


def test_with_a_base_only_what_is_written_changes(read):
    assert read(BASE + "counts = 1000").hash == replace(KNOWN["gap60"], counts=1000).hash
    scenario = read('base = "walk-through"\ncounts = inf\nmissing.width_mm = 900')
    changes = {"name": "mine", "summary": "", "missing": sinobench.Panels(900, 500)}
    assert scenario == replace(KNOWN["walk-through"], counts=float("inf"), **changes)


def test_the_energy_settings_enter_the_hash_only_when_they_change(read):
    usual = read(BASE + "energy_window_kev = [425, 650]\nenergy_resolution = 0")
    assert usual.hash == KNOWN["gap60"].hash
    assert not {"energy_window_kev", "energy_resolution"} & set(usual.settings)
    other = read(BASE + "energy_window_kev = [350, 650]\nenergy_resolution = 0.2").settings
    assert (other["energy_window_kev"], other["energy_resolution"]) == ([350, 650], 0.2)


def test_several_parts_of_every_kind(read):
    scenario = read(
        """missing = [
            {kind = "sparse", keep_every = 2},
            {kind = "arcs", diameter_mm = 800, arc_degrees = 100, count = 3},
            {kind = "blocks", diameter_mm = 656, positions = 504, dead = [1, 2]},
        ]"""
    )
    assert scenario.missing == (
        sinobench.SparseViews(2),
        sinobench.Arcs(800, 100, 3),
        sinobench.DeadBlocks(656, 504, dead=(1, 2)),
    )


@pytest.mark.parametrize("line", ["pixels = 64", "pixel_mm = 9.375"])
def test_a_coarser_grid_keeps_the_field_of_view(read, line):
    assert read(f"{BASE}[geometry]\n{line}").geometry == sinobench.Geometry(64, 9.375)


def test_a_mask_lies_beside_the_file_and_counts_by_its_content(read, tmp_path):
    text = '[missing]\nkind = "file"\npath = "mask.npy"'
    np.save(tmp_path / "mask.npy", np.tri(180, 128))
    first = read(text).hash
    np.save(tmp_path / "mask.npy", np.tri(180, 128, 1))
    assert read(text).hash != first
    np.save(tmp_path / "mask.npy", np.tri(128, 180))
    with pytest.raises(sinobench.InputError, match=r"missing: .*mask\.npy.*\(128, 180\)"):
        read(text)


def test_as_windows_saves_it(read):
    assert read(PANELS.replace("\n", "\r\n"), encoding="utf-8-sig") == read(PANELS)
    with pytest.raises(sinobench.InputError, match="UTF-8"):
        read(PANELS, encoding="utf-16")


def test_a_registered_name_is_only_for_its_own_numbers(read):
    assert read(WEDGE, "gap60.toml").name == "gap60"
    for text, name in [(PANELS, "gap60.toml"), ('name = "GAP60 "\n' + PANELS, "mine.toml")]:
        with pytest.raises(sinobench.InputError, match="belongs to a registered scenario"):
            read(text, name)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", r"needs a \[missing\] table"),
        ("counts 3", "not valid TOML.*line 1"),
        ("#" * 1_000_001, "past the limit"),
        ('base = "gap6"', "unknown base 'gap6'. Did you mean 'gap60'"),
        ("base = [1]", "unknown base"),
        (BASE + "iteratons = 3", "unknown key 'iteratons'. Did you mean 'iterations'"),
        (BASE + 'counts = "3e5"', 'counts should be a valid number, not "3e5"'),
        (BASE + "counts = true", "counts should be a valid number"),
        (BASE + "counts = nan", "counts must be from 1"),
        (BASE + "iterations = 2.5", "iterations should be a valid integer"),
        (BASE + "background = 30", "background must be from 0 to 0.99"),
        (BASE + "energy_window_kev = [0.425, 0.65]", "energy_window_kev must be"),
        (BASE + "energy_window_kev = 425", "energy_window_kev should be a valid array"),
        (BASE + "energy_resolution = 12", "energy_resolution must be from 0 to 0.5"),
        (BASE + 'name = ""', "name must be"),
        (BASE + "geometry = 128", "geometry: it must be a table"),
        (BASE + "geometry.pixels = 0", "geometry: pixels must be"),
        (BASE + "geometry.pixel_mm = -1", "geometry: pixel_mm must be"),
        (BASE + "geometry.pixel_mm = 0.01", "geometry: pixel_mm = 0.01 takes 60000 pixels"),
        (BASE + "missing.width_mm = 700", "missing: unknown key 'width_mm'"),
        ('missing = "panels"', "missing: it must be a table"),
        ("missing.gap_degrees = 60", "missing: it needs a kind"),
        ('missing.kind = "panel"', "missing: unknown kind 'panel'. Did you mean 'panels'"),
        ('missing.kind = "panels"', "missing: the kind 'panels' needs width_mm"),
        (PANELS + "counts = 1e5", "counts belongs at the top"),
        (PANELS.replace("700", "0.7"), "missing: width_mm must be at least 10"),
        (WEDGE + WEDGE.replace("60", "200"), r"missing\[2\]: gap_degrees must be from 0 to 179"),
        ('missing = {kind = "file", path = "no.npy"}', r"missing: .*no\.npy"),
        (
            'missing = {kind = "blocks", diameter_mm = 800, positions = 2, dead = [0, 1]}',
            "missing: the scanner measures no bin",
        ),
        (
            WEDGE + '[[missing]]\nkind = "panels"\nwidth_mm = 100\nseparation_mm = 900',
            "missing: gap_degrees can cover every bin",
        ),
    ],
    ids=lambda value: value[:30],
)
def test_a_mistake_is_named_by_its_key(read, text, message):
    with pytest.raises(sinobench.InputError, match=rf"mine\.toml: .*{message}"):
        read(text)


def test_the_manuals_examples_can_be_read(read, pytestconfig):
    manual = (pytestconfig.rootpath / "docs/scanners.md").read_text(encoding="utf-8")
    examples = [read(text) for text in re.findall(r"```toml\n(.*?)```", manual, re.DOTALL)]
    assert [len(example.missing) for example in examples] == [1, 1, 2]
