"""How well sd-control's spread tracks its error: `python uncertainty.py SCAN [METHOD...]`.

For 8 slices in gap60, prints the mean over slices of the rank correlation inside the body between
the spread and the absolute error, of that between the image itself and the error, which is what
one knows without sampling, and of the ratio of the spread's size to the error's.
"""

import sys

import numpy as np
from scipy.stats import spearmanr

import sinobench
from sinobench.acquisition.subject import Subject
from sinobench.plugin.registry import Registry
from sinobench.runs.slice_view import view_slice

registry = Registry()
scenario = registry.scenario("gap60")
subject = Subject.prepare("scan", sinobench.load_volume(sys.argv[1]), scenario.geometry, slices=8)
for choice in registry.methods_named(sys.argv[2:] or ["sd-control:samples=4"]):
    rows = []
    for index, truth, body in zip(subject.scored, subject.truth, subject.body, strict=True):
        (answer,) = view_slice(subject, scenario, [choice], int(index), spread=True).answers
        error, spread = abs(answer.image - truth.numpy())[body], answer.image_spread[body]
        correlations = [spearmanr(guess, error).statistic for guess in (spread, answer.image[body])]
        rows.append([*correlations, np.linalg.norm(spread) / np.linalg.norm(error)])
    print(choice.spec, np.mean(rows, axis=0).round(2))
