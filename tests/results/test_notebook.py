"""What a notebook shows, read back from the HTML."""

import pickle
from functools import cache
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import DecisionTreeClassifier

import whyproof as wp

DEBT, AGE, NO = "<img src=x>\x1b[2J", "</td>$age$", "<script>no"
TAGS = "div style section details summary p strong i br table thead tbody tr th td"


class Shown(HTMLParser):
    """For each section: its label, its text, and the cells of its table's lines."""

    def __init__(self, result):
        super().__init__()
        self.labels, self.texts, self.tables, self._tag = [], [], [], None
        self.feed(result._repr_html_())

    def handle_starttag(self, tag, attrs):
        assert tag in TAGS.split()
        if tag in ("section", "details"):
            self.texts.append("")
            self.tables.append([])
        if tag == "tr":
            self.tables[-1].append([])
        if tag in ("td", "th"):
            self.tables[-1][-1].append("")
        self._tag = self._tag if tag in ("i", "br") else tag

    def handle_data(self, data):
        assert self._tag == "style" or data.isprintable()
        if self._tag == "strong":
            self.labels.append(data)
            self._tag = None
        elif self._tag in ("td", "th"):
            self.tables[-1][-1][-1] += data
        elif self._tag != "style":
            self.texts[-1] += data


@cache
def fitted():
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.integers(0, 10, (600, 3)), columns=[DEBT, AGE, "noise"])
    y = np.where((X[DEBT] > 4) & (X[AGE] < 7), NO, "yes")
    X.index = X.index.map("<hr>{}".format)
    return wp.Explainer(DecisionTreeClassifier(random_state=0).fit(X, y), X), X, X[y == NO][:1]


def sampled(e, X):
    return e.attribute(X[:2], reference=wp.Conditional(), samples=4)


RESULTS = {
    "given given": lambda e, X, row: e,
    "proved measured given": lambda e, X, row: e.why(row),
    "proved": lambda e, X, row: e.why(row).rule,
    "proved computed given": lambda e, X, row: e.why_not(row),
    "proved given": lambda e, X, row: e.relevance(row),
    "measured measured": lambda e, X, row: e.rule_of_thumb(row),
    "measured": lambda e, X, row: e.strength(row, [DEBT]),
    "refuted measured given": lambda e, X, row: e.check_ignores([DEBT]),
    "refuted measured": lambda e, X, row: wp.check_axioms(
        wp.Tiers(DEBT, AGE), [DEBT, AGE], trials=2
    ),
    "given": lambda e, X, row: wp.Game({(): 0, (DEBT,): 1}),
}


@pytest.mark.parametrize(
    ("labels", "make"),
    [
        *RESULTS.items(),
        ("proved computed given", lambda e, X, row: e.recourse(row, count=2)),
        ("proved computed given", lambda e, X, row: e.recourse(row)[0]),
        ("measured", lambda e, X, row: e.rule_of_thumb(row).rule),
        ("computed", lambda e, X, row: e.importance(row, "frequency")),
        ("computed", lambda e, X, row: e.attribute(X)),
        ("computed", lambda e, X, row: e.interactions(X)),
        ("computed", lambda e, X, row: e.game(row)),
        (
            "computed",
            lambda e, X, row: e.attribute(X).compare(
                e.attribute(X, ordering=wp.Tiers(AGE, ...)), 1
            ),
        ),
        ("estimated", lambda e, X, row: sampled(e, X)),
        ("given", lambda e, X, row: wp.Game(lambda known: 1 / 0, [DEBT])),
        ("given", lambda e, X, row: wp.Explainer(KNeighborsClassifier().fit(X, X[AGE] > 3), X)),
    ],
)
def test_every_result_is_a_labelled_table_in_which_users_text_stays_text(labels, make):
    shown = Shown(make(*fitted()))
    assert shown.labels == labels.split()
    assert shown.tables[0]


def test_the_tables_hold_the_results():
    explainer, _, row = fitted()
    debt = repr(DEBT)
    rule = [["IF", f"{debt} > 4"], ["AND", f"'{AGE}' <= 6"], ["THEN", f"'{NO}'"]]
    assert Shown(explainer.why(row)).tables[0] == rule
    contrast = explainer.why_not(row, keep=[AGE])
    assert Shown(contrast).tables[0][1][1:] == [str(row[DEBT].item()), "4"]
    scores = explainer.importance(row, "frequency")
    assert scores == pickle.loads(pickle.dumps(scores)) == {DEBT: 1, AGE: 1, "noise": 0}
    assert Shown(scores).tables[0][2:] == [[AGE, "1"], ["noise", "0"]]
    none = Shown(explainer.recourse(row, keep=[DEBT, AGE]))
    assert (none.labels, none.texts) == (["proved"], [" No allowed change alters the prediction."])


def test_what_time_left_open_is_not_labelled_as_proved():
    assert Shown(wp.Options([], False, (), ())).labels == ["undecided"]


def test_a_long_result_says_what_it_leaves_out():
    X = pd.DataFrame(np.vstack([np.eye(50), np.zeros(50)])).add_prefix("f")
    explainer = wp.Explainer(DecisionTreeClassifier().fit(X, X.sum(axis=1) > 0))
    rule = Shown(explainer.why(X[-1:])).tables[0]
    assert len(rule) == 41
    assert rule[-2:] == [["… 11 more lines not shown"], ["THEN", "False"]]
    assert "These are 10 of the 2^50 sets" in Shown(explainer.game(X[-1:])).texts[0]
    long = Shown(wp.Game({(): 0, ("x" * 1500,): 1})).tables[0][-1][0]
    assert long.endswith("x… 502 more characters not shown")
