"""Reasons of combinations against a brute force on the source's own predictor."""

import numpy as np
import pytest

import combined_zoo
import pipeline_zoo
import whyproof as wp
from combined_zoo import sets_of


@pytest.mark.parametrize("name", combined_zoo.NAMES)
def test_predictions_and_reasons_are_the_sources(name):
    case = combined_zoo.case(name)
    source, space = case.source, case.space
    tolerance = 0.4 if name in combined_zoo.REGRESSORS else None
    explainer = wp.Explainer(source, domain=case.values, tolerance=tolerance, time_limit=None)
    model = explainer.model
    rows = pipeline_zoo.edge_rows(model)
    slack = {"rtol": 1e-6 if model.decision.has_margin else 0, "atol": 0}
    np.testing.assert_allclose(model.predict(rows), source.predict(rows), **slack)
    if hasattr(source, "predict_proba"):
        ours = model.decision.linked(model.sums_of(rows))[:, -1]
        np.testing.assert_allclose(ours, source.predict_proba(rows)[:, 1], **slack)

    assert len(set(space.predictions)) > 1
    for at in range(0, len(space.points), 61):
        row, truth = space.points.iloc[at], space.at(at, tolerance)
        assert sets_of(space, explainer.reasons(row)) == truth.reasons
        assert sets_of(space, explainer.contrasts(row)) == truth.contrasts
        assert sets_of(space, [explainer.why(row)]) <= truth.reasons
        assert set(explainer.relevance(row).relevant) == set(space.named(truth.relevant))
        if contrast := explainer.why_not(row, smallest=True):
            assert len(contrast.features) == min(map(len, truth.contrasts))
            change = float(source.predict(contrast.example)[0]) - space.predictions[at]
            assert abs(change) > (tolerance or 0)


@pytest.mark.parametrize(
    ("name", "target"),
    [
        *(("isotonic folds of lightgbm", None), ("hard vote", None), ("stack", None)),
        *(("mean of a logarithm", "lower"), ("stacked regressors", "higher")),
    ],
)
def test_recourse_is_the_nearest_change_that_the_source_has(name, target):
    case = combined_zoo.case(name)
    X, points, tolerance = case.X.astype(int), case.space.points, target and 0.4
    explainer = wp.Explainer(case.source, X, tolerance=tolerance, time_limit=None)
    for at in range(0, len(points), 43):
        change = case.space.predictions - case.space.predictions[at]
        is_wanted = {None: change != 0, "lower": change < -0.4, "higher": change > 0.4}[target]
        distances = abs(points - points.iloc[at]).sum(axis=1)[is_wanted] / 3
        row = points.iloc[[at]].astype(int)
        found = explainer.recourse(row, distance="range", order=(), target=target)
        assert [each.distance for each in found] == pytest.approx(sorted(distances)[:1])
