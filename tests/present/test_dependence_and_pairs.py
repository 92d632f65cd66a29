"""The dots of `plot_dependence` and the cells of `Interactions.plot` are the result's numbers."""

import io
from functools import cache

import numpy as np
import pandas as pd
import pytest
from matplotlib import rc_context
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal

import whyproof as wp
import zoo
from whyproof.present import dependence_plot, interaction_plot


@pytest.fixture
def ax():
    return Figure().add_subplot()


@cache
def explained(classes=2):
    """Columns a and c have gaps, and b has labels."""
    case = zoo.case("xgboost", 0, classes, categorical=True)
    return wp.Explainer(case.source), case.X


def dots(ax):
    return np.concatenate([each.get_offsets() for each in ax.collections])


def texts(labels):
    return [each.get_text() for each in labels]


def test_numbers_and_a_strip_of_missing_ones(ax):
    explainer, X = explained()
    result, gaps = explainer.attribute(X), X["a"].isna().to_numpy()
    assert result.plot_dependence("a", ax=ax) is ax
    assert_array_equal(dots(ax), np.column_stack([X["a"], result.values[:, 0]])[~gaps])
    [strip] = ax.child_axes
    assert_array_equal(dots(strip)[:, 1], result.values[gaps, 0])
    assert texts(strip.get_xticklabels()) == ["missing"]
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("a", "effect on margin")


def test_labels_have_a_line_each_and_numbers_shade_them(ax):
    explainer, X = explained()
    result = explainer.attribute(X)
    result.plot_dependence("b", "c", ax=ax)
    lines = np.array(texts(ax.get_yticklabels()))
    assert_array_equal(dots(ax)[:, 0], result.values[:, 1])
    assert_array_equal(lines[dots(ax)[:, 1].round().astype(int)], X["b"])
    colours = list(map(tuple, ax.collections[0].get_facecolors()))
    assert len(set(zip(X["c"].fillna(-1), colours, strict=True))) == len(set(colours)) == 5


def test_the_legend_gives_each_dot_its_label(ax):
    explainer, X = explained()
    explainer.attribute(X).plot_dependence("d", color="b", ax=ax)
    legend = ax.get_legend()
    keys = (tuple(each.get_facecolor()[0, :3]) for each in legend.legend_handles)
    label_of = dict(zip(keys, texts(legend.get_texts()), strict=True))
    colours = ax.collections[-1].get_facecolors()
    assert [label_of[tuple(each[:3])] for each in colours] == X["b"].tolist()


def test_classes_get_a_colour_each_unless_one_is_chosen():
    explainer, X = explained(3)
    result, (every, one, top) = explainer.attribute(X), Figure().subplots(3)
    result.plot_dependence("d", ax=every)
    assert_array_equal(dots(every).T, [X["d"].repeat(3), result.values[:, 3].ravel()])
    assert texts(every.get_legend().get_texts()) == ["0", "1", "2"]
    result.plot_dependence("d", target=2, ax=one)
    assert_array_equal(dots(one)[:, 1], result.values[:, 3, 2])
    result.plot_dependence("d", "a", ax=top)
    assert_array_equal(dots(top)[:, 1], result.values[range(80), 3, explainer.model.predict(X)])
    assert "top class" in top.get_ylabel()


def test_groups_and_their_members():
    explainer, X = explained()
    member, group = Figure().subplots(2)
    result = explainer.attribute(X, groups={"bd": ["b", "d"]})
    result.plot_dependence("d", ax=member)
    assert_array_equal(dots(member).T, [X["d"], result.values[:, 1]])
    assert member.get_ylabel() == "effect of bd on margin"
    result.plot_dependence("bd", ax=group)
    lines = np.array(texts(group.get_yticklabels()))[dots(group)[:, 1].round().astype(int)]
    assert lines.tolist() == [f"{b}, {d:.0f}" for b, d in zip(X["b"], X["d"], strict=True)]
    with pytest.raises(wp.WhyproofError, match="too many to draw; name one of its members: 'a'"):
        explainer.attribute(X, groups={"all": list(X)}).plot_dependence("all")
    with pytest.raises(wp.WhyproofError, match=r"color.*'dd'.*did you mean"):
        result.plot_dependence("a", "dd")
    with pytest.raises(wp.WhyproofError, match="no rows to plot"):
        explainer.attribute(X[:0]).plot_dependence("a")


def test_a_group_that_is_named_after_a_member_is_drawn_by_that_member(ax):
    explainer, X = explained()
    result = explainer.attribute(X, groups={"d": list(X)})
    result.plot_dependence("d", ax=ax)
    assert_array_equal(dots(ax).T, [X["d"], result.values[:, 0]])


def test_dummies_are_named_by_the_one_that_is_set():
    dummies = pd.DataFrame({"red": [1, 0, 0], "blue": [False, True, False]})
    assert dependence_plot.joined(dummies, "colour").tolist() == ["red", "blue", "none of them"]


@pytest.mark.parametrize(
    ("column", "lines"),
    [
        (pd.Series([True, None, False], dtype="boolean"), ["False", "True", "missing"]),
        (pd.Series([np.nan] * 3), ["missing"]),
        (pd.Series([2, "x", 2]), ["2", "x"]),
        (pd.Series(pd.Categorical([9, 1, 9], [9, 5, 1])), ["9", "1"]),
        (pd.Series([*"zz", *"abcdefghijklmnopqrstuv"]), [*"abcdefghijklmnopqrz", "4 others"]),
    ],
)
def test_what_counts_as_labels(column, lines, ax):
    dependence_plot.dependence(column, np.arange(len(column)), "effect", column, ax)
    assert texts(ax.get_yticklabels()) == lines
    assert len(dots(ax)) == len(column)


def test_no_row_is_left_out_for_being_infinite(ax):
    column = pd.Series([1, np.inf, None, -np.inf], dtype=object)
    dependence_plot.dependence(column, np.arange(4), "effect", column, ax)
    strip = ax.child_axes[-1]
    assert texts(strip.get_xticklabels()) == ["-inf", "inf", "missing"]
    assert dots(strip).tolist() == [[1, 1], [2, 2], [0, 3]]


def test_dates_are_on_a_scale(ax):
    column = pd.Series(pd.to_datetime(["1970-01-03", None, "1974-01-01"], utc=True))
    dependence_plot.dependence(column, np.arange(3), "effect", column, ax)
    assert dots(ax).tolist() == [[2, 0], [1461, 2]]
    assert "1972" in texts(ax.get_xticklabels())
    assert "1972" in texts(ax.child_axes[0].get_yticklabels())
    assert texts(ax.child_axes[1].get_xticklabels()) == ["missing"]


def test_the_cells_are_the_strongest_pairs_or_one_rows_parts():
    explainer, X = explained()
    found, (many, one) = explainer.interactions(X), Figure().subplots(2)
    assert found.plot(many, top=2) is many
    first, second, size = found.strongest().iloc[0]
    assert set(texts(many.get_yticklabels())) == {first, second}
    assert_allclose(many.collections[0].get_array().compressed(), [size])
    assert "2 of 4 features" in many.get_xlabel()
    found.plot(one, row=3)
    order = ["abcd".index(name) for name in texts(one.get_yticklabels())]
    for text in one.texts:
        i, j = (order[at] for at in text.get_position())
        assert float(text.get_text()) == pytest.approx(found.values[3, i, j] * (1 + (i != j)), 0.05)
    assert len(one.texts) == 10
    with pytest.raises(wp.WhyproofError, match="position among the 80 rows"):
        found.plot(row=80)


def test_names_stay_text():
    names, figure = [r"$\oops$", "_hidden", "Größe"], Figure()
    labels, numbers = pd.Series(names, name="$x$"), pd.Series([1, 2, 3], name="$y^$")
    first, second, third = figure.subplots(3)
    dependence_plot.dependence(labels, np.ones(3), "$z_$", numbers, first)
    dependence_plot.dependence(numbers, np.ones(3), "$z_$", labels, second)
    interaction_plot.pair_triangle(names, np.ones((3, 3)), False, "$z_$", ax=third)
    with rc_context({"svg.fonttype": "none"}):
        figure.savefig(svg := io.StringIO(), format="svg")
    assert [svg.getvalue().count(f">{name}<") for name in [*names, "$x$", "$y^$"]] == [
        4,
        4,
        4,
        2,
        2,
    ]
