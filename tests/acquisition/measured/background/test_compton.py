import numpy as np
import pytest

from sinobench.acquisition.measured.background.compton import (
    STEPS_PER_SHIFT,
    compton_table,
    detection,
    klein_nishina,
)


def test_the_cross_section_adds_up_to_its_closed_form():
    shifts = np.linspace(0, 2, 2001)
    total = 2 * np.pi * np.trapezoid(klein_nishina(shifts), shifts)
    assert total == pytest.approx(2 * np.pi * (20 / 9 - 1.5 * np.log(3)), rel=1e-5)
    thomson = 2 * np.pi * np.trapezoid(klein_nishina(shifts, 1e-6), shifts)
    assert thomson == pytest.approx(8 * np.pi / 3, rel=1e-5)


def test_a_sharp_window_ends_the_table_at_its_angle():
    table = compton_table((425, 650), 0)
    assert len(table.counted) / STEPS_PER_SHIFT == pytest.approx(511 / 425 - 1, abs=0.002)
    assert (table.before[0], table.after[0]) == pytest.approx((1, 1), abs=0.01)
    # At the edge no second scatter is possible, and water attenuates 425 keV 7.7 % more.
    assert table.after[-1] == pytest.approx(1.077, abs=0.01)
    assert len(compton_table((100, 650), 0).counted) == 2 * STEPS_PER_SHIFT


def test_half_of_the_photons_at_the_windows_edge_are_counted():
    edge = np.array(425.0)
    blurred, whole = detection(edge, (425, 650), 0.12), detection(edge, (100, 650), 0)
    assert blurred == pytest.approx(whole / 2)
