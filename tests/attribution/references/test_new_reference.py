"""A reference that the package does not know works everywhere, from this file alone."""

import pickle
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from sklearn.tree import DecisionTreeRegressor

import brute
import whyproof as wp
from whyproof.attribution.games import row_games
from whyproof.attribution.games.row_games import RowGames
from whyproof.attribution.references.reference import ReferenceFromRows
from whyproof.batch import Batch
from whyproof.batch.attributions import AttributeJob


@dataclass(frozen=True, eq=False, repr=False)
class Matching(ReferenceFromRows):
    """Unknown features come from the rows that agree with the known ones."""

    shift: int = 0

    def games(self, setup):
        return MatchingGames(setup, self.read_rows(setup.output.settings), self.shift)


class MatchingGames(RowGames):
    def __init__(self, setup, rows, shift):
        super().__init__(setup)
        self._table, self._outputs = rows.to_frame().to_numpy(), setup.output.evaluate(rows) + shift
        if setup.exact:
            self._outputs = np.frompyfunc(Fraction, 1, 1)(self._outputs)

    @property
    def base(self):
        return self._outputs.sum(axis=0) / len(self._outputs)

    def coalition_values(self, row, known):
        differs = self._table != row.to_frame().to_numpy()
        matches = ~(known[:, self.setup.players.unit_of] @ differs.T)
        return np.array([self._outputs[each].sum(axis=0) / int(each.sum()) for each in matches])


#: An exam tells about the x-ray, and the models look only at the x-ray and the age.
X = pd.DataFrame(
    [(0, 0, 0), (0, 0, 1), (0, 0, 1), (0, 1, 0), (1, 1, 0), (1, 1, 1), (1, 1, 1), (1, 0, 0)],
    columns=["exam", "x_ray", "age"],
)


def risk(frame):
    return 4.0 * frame["x_ray"] + frame["x_ray"] * frame["age"]


def true_game(row):
    def game(known):
        names = X.columns[sorted(known)]
        matching = risk(X[(X[names] == row[names]).all(axis=1)])
        return Fraction(int(matching.sum()), len(matching))

    return game


@pytest.fixture(params=["tree", "black box"])
def explainer(request):
    tree = DecisionTreeRegressor().fit(X.assign(exam=0), risk(X))
    return wp.Explainer(tree if request.param == "tree" else risk, X)


@pytest.mark.parametrize("exact", [False, True])
def test_values_follow_the_definition_under_any_ordering(explainer, exact):
    for ordering, orders in (
        (None, brute.uniform_orders(3)),
        (wp.Tiers(["exam"], ...), brute.tier_orders([[0], [1, 2]])),
        (wp.Rates({"exam": 3}), brute.rate_orders([3, 1, 1])),
    ):
        found = explainer.attribute(X, reference=Matching(), ordering=ordering, exact=exact)
        expected = np.array([brute.shapley(true_game(row), orders) for _, row in X.iterrows()])
        assert np.abs(found.values - expected).max() <= (0 if exact else 1e-12)
        assert (found.base_values == risk(X).mean()).all()
        assert found.values[:, 0].all()
        assert found.standard_errors is None


def test_many_coalitions_are_sampled(explainer, monkeypatch):
    monkeypatch.setattr(row_games, "FEW_COALITIONS", 1)
    found = explainer.attribute(X[5:6], reference=Matching(), samples=512)
    expected = brute.shapley(true_game(X.iloc[5]), brute.uniform_orders(3)).astype(float)
    assert found.samples == 512
    assert (np.abs(found.values[0] - expected) <= 3 * found.standard_errors[0]).all()
    assert 0 < found.standard_errors.max() < 0.05


def test_games_groups_and_no_rows(explainer):
    game, truth = explainer.game(X.iloc[5], Matching()), true_game(X.iloc[5])
    assert game(["exam"], exact=True) == truth({0})
    expected = brute.shapley(truth, brute.uniform_orders(3))
    assert [*game.attribute(exact=True).values()] == expected.tolist()
    groups = {"tests": ["exam", "x_ray"]}
    found = explainer.attribute(X[5:6], reference=Matching(), groups=groups, exact=True)
    expected = brute.shapley(brute.grouped(truth, [[0, 1], [2]]), brute.uniform_orders(2))
    assert found.values[0].tolist() == expected.tolist()
    assert explainer.attribute(X[:0], reference=Matching()).values.shape == (0, 3)


def test_its_own_fields_and_rows_are_not_confused_with_an_earlier_call(explainer):
    references = Matching(), Matching(shift=1), Matching(X[4:])
    bases = [explainer.attribute(X[5:6], reference=each).base_values[0] for each in references]
    assert bases == [risk(X).mean(), risk(X).mean() + 1, risk(X[4:]).mean()]


def test_a_result_leaves_its_rows_out_and_a_batch_takes_them_along(explainer, tmp_path):
    found = explainer.attribute(X, reference=Matching(X))
    assert repr(found.reference.without_rows()) == "Matching(8 rows)"
    with pytest.raises(wp.WhyproofError, match="comes from a pickled result"):
        explainer.attribute(X, reference=found.reference.without_rows())
    job, _ = AttributeJob(reference=Matching(X)).for_sending(explainer)
    assert len(pickle.loads(pickle.dumps(job.reference.rows))) == len(X)
    Batch(explainer, X).attribute(tmp_path / "values.csv", reference=Matching())
    np.testing.assert_allclose(pd.read_csv(tmp_path / "values.csv")[X.columns], found.values)
