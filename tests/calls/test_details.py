"""The words for a row's values in its reason codes."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import HistGradientBoostingClassifier

import whyproof as wp

ALL = {"All": ["months", "income", "account", "bankrupt"]}
DETAILS = {
    "months": {-8: "never late", ...: "late {} months ago"},
    "income": {None: "no income stated", ...: "income of {:,.0f}"},
    "account": {"<0": "overdrawn", ...: "account: {}"},
    "bankrupt": {True: "bankrupt", False: ""},
}


@pytest.fixture(scope="module")
def explainer():
    random = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "months": random.choice([-8, 3, 12, 40], 300),
            "income": random.choice([np.nan, 9000.25, 21916.75], 300),
            "account": pd.Categorical(random.choice(["<0", ">=0"], 300)),
            "bankrupt": random.random(300) < 0.3,
        }
    )
    risk = sum([X.months == 3, X.income.isna(), X.account == "<0", X.bankrupt])
    model = HistGradientBoostingClassifier(max_iter=8).fit(X, risk > 1)
    return wp.Explainer(model, X, domain={"months": [-8, (0, 83)]})


ROWS = pd.DataFrame(
    {
        "months": [-8, 3, np.nan],
        "income": [np.nan, 21916.75, 9000.25],
        "account": pd.Categorical(["<0", ">=0", ">=0"]),
        "bankrupt": [True, False, False],
    }
)


def test_each_value_gets_its_words_from_a_dict_and_from_its_json(explainer):
    spelled = {n: {"..." if k is ... else k: t for k, t in d.items()} for n, d in DETAILS.items()}
    for details in DETAILS, json.loads(json.dumps(spelled)):
        codes = explainer.reason_codes(ROWS, groups=ALL, details=details)
        assert codes["detail_1"].tolist() == [
            "never late, no income stated, overdrawn, bankrupt",
            "late 3 months ago, income of 21,917, account: >=0",
            "months is missing, income of 9,000, account: >=0",  # outside the domain
        ]
    codes = explainer.reason_codes(ROWS, groups=ALL, details={"account": "it is {}"})
    assert codes["detail_1"][0] == "months is -8, income is missing, it is <0, bankrupt is True"


@pytest.mark.parametrize(
    ("details", "message"),
    [
        (["months"], "must be a dict"),
        ({"month": "{}"}, "did you mean 'months'"),
        ({"months": "{} months"}, "no text for '-8'"),
        ({"months": {-8: "never"}}, r"no text for '\.\.\.'"),
        ({"months": {-8: "never", "-8.0": "not once"}}, "two texts for '-8'"),
        ({"income": "{}"}, "no text for 'null'"),
        ({"account": {"<0": "overdrawn"}}, "no text for '>=0'"),
        ({"account": {"< 0": "overdrawn", ...: ""}}, "correct the key"),
        ({"account": "{0.__class__}"}, "give a text"),
        ({"account": {...: 3}}, "give a text"),
    ],
)
def test_texts_must_fit_the_domain(explainer, details, message):
    with pytest.raises(wp.WhyproofError, match=message):
        explainer.reason_codes(ROWS, details=details)


def test_top_has_a_limit_since_each_place_has_columns(explainer):
    with pytest.raises(wp.WhyproofError, match="at most 1,000"):
        explainer.reason_codes(ROWS, top=10**7)
