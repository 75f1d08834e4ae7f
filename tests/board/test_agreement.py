from dataclasses import replace

from sinobench.board.agreement import disagreement


def test_a_declined_study_is_named_with_its_reason(row):
    run = row("method", [30]).run
    scored = run.results["a"]
    declined = replace(scored, metrics={}, track=None, unsupported="needs timing")
    assert "declines it: needs timing" in disagreement(scored, declined, run.setup, {})
    assert "given as unsupported" in disagreement(declined, scored, run.setup, {})
