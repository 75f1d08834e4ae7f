import re
from dataclasses import replace

import pytest

from sinobench.board.site.notes import Notes
from sinobench.board.site.pages import Site, linked, site_files
from sinobench.plugin.registry import Registry

PANELS = {"missing": [{"kind": "panels"}], "counts": 1000}


@pytest.fixture
def opening(listed, tabulated):
    """Gives the front page's first paragraph as plain text, from each method's PSNR by patient."""

    def read(scores, real=True, **notes):
        roles = {"base": "baseline"}
        rows = [listed(n, s, roles.get(n, "method"), settings=PANELS) for n, s in scores.items()]
        rows = [replace(row, entry=replace(row.entry, local_data=real)) for row in rows]
        page = site_files(Site(tabulated(*rows), Registry(), Notes(**notes), []))["index.html"]
        paragraph = re.search(r"<p (.*?)</p>", page.decode(), re.DOTALL)[0]
        return " ".join(re.sub("<.*?>", "", paragraph).split())

    return read


SCORES = {"base": [30, 40, 50], "prior": [32, 42, 52], "net": [33, 43.1, 52.9]}


def test_the_front_page_opens_with_the_best_method_and_its_lead(opening):
    assert opening(SCORES).startswith(
        "On 3 real patients in the gap60 scanner, net† is best: its PSNR is 1.00 ±0.25 dB above "
        "prior† and 3.00 ±0.25 dB above base."
    )


def test_a_lead_that_the_test_does_not_confirm_is_not_called_best(opening):
    assert "net† leads, but is not shown to be best" in opening(SCORES | {"net": [35, 41, 52]})


def test_generated_and_development_data_give_no_answer(opening):
    assert opening(SCORES, real=False) == opening(SCORES, development=["data"])
    assert opening(SCORES, real=False).startswith("These results do not say which method is best")
    text = opening(SCORES, development=["p0"])
    assert text.startswith("On 2 real patients")
    assert "without the patients used in development" in text


def test_no_two_methods_share_a_colour(listed, tabulated):
    rows = [listed(f"m{index}", [30]) for index in range(40)]
    site = Site(tabulated(*rows), Registry(), Notes(), [])
    assert len(set(map(site.colour, rows))) == 40


def test_a_citation_is_linked_and_stays_text():
    assert linked('<b> doi:10.1/a.b. arXiv:1.2"x') == (
        '&lt;b&gt; <a href="https://doi.org/10.1/a.b">doi:10.1/a.b</a>. '
        '<a href="https://arxiv.org/abs/1.2">arXiv:1.2</a>&#34;x'
    )
