"""Rules and changes as a reader takes them, checked against the source's own predictor.

It reads only the printed text, and shares no code with the package.
"""

import ast
import html
import operator
import re
import warnings
from decimal import Decimal

import numpy as np
import pandas as pd
from scipy.stats import binom

QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
ITEM = QUOTED + "|[^,{} ][^,{}]*"
SIGNS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
#: Points drawn inside each rule.
POINTS = 300


def split(text, separator, most=None):
    """The parts between the separators that are outside quotes."""
    found = re.finditer(f"{QUOTED}|({re.escape(separator)})", text)
    cuts = [each.start() for each in found if each[1]][:most]
    starts = [0, *(cut + len(separator) for cut in cuts)]
    return [text[start:end] for start, end in zip(starts, [*cuts, None], strict=True)]


def unquoted(text):
    return ast.literal_eval(text) if re.fullmatch(QUOTED, text) else text


def predictions(source, frame):
    with warnings.catch_warnings(action="ignore"):
        return np.ravel(source.predict(frame.copy())).tolist()


def is_printed_as(prediction, text):
    if isinstance(prediction, float):
        return abs(prediction - float(text)) <= 1e-6 * max(abs(prediction), 1)
    return str(prediction) == unquoted(text)


def report_rows(page):
    """The label, prediction, rule and change of each row that an HTML report details."""
    pattern = (
        r'<button aria-expanded="false">(.*?)</button></td>\s*<td class="name"[^>]*>(.*?)</td>'
        r'.*?<p class="proof change">(.*?)</p>.*?<p class="proof rule">(.*?)</p>'
    )
    found = [(*head, rule, change) for *head, change, rule in re.findall(pattern, page, re.S)]
    return [tuple(html.unescape(each).replace("\n", " ") for each in row) for row in found]


class Reader:
    """`X` holds the training rows, and `unseen` some labels that the source accepts beside them."""

    def __init__(self, source, X, unseen):
        self.source, self.X, self.unseen = source, X, unseen

    def check_rule(self, text, row):
        """The one-row frame meets the rule, and so do only points with the printed outcome."""
        conditions, outcome = re.fullmatch("(?:IF (.*) THEN|ALWAYS) (.*)", text).groups()
        conditions = split(conditions, " AND ") if conditions else []
        random, columns = np.random.default_rng(0), {}
        for name in self.X:
            own = [condition for condition in conditions if self._name(condition) == name]
            values = self._candidates(name, " ".join(own), row[name].iloc[0])
            for condition in own:
                assert self._holds(name, condition, row[name]).all(), f"{text}: not the row's"
                values = values[self._holds(name, condition, values)]
            columns[name] = values.iloc[self._draw(values, random)].reset_index(drop=True)
        found = predictions(self.source, pd.DataFrame(columns))
        if within := re.fullmatch(r"within (\S+) of (\S+)", outcome):
            tolerance, centre = map(float, within.groups())
            assert np.abs(np.array(found) - centre).max() <= tolerance + 1e-6, text
        else:
            assert set(map(str, found)) == {unquoted(outcome)}, text

    def check_thumb(self, text, row, measured):
        """The one-row frame meets the rule of thumb, and its counts are those of the `measured`."""
        pattern = r"(\w+)(?:, IF (.*) THEN)? (.*) \((\d+) of (\d+) such rows\)(  \[.*\])?"
        hedge, conditions, outcome, *counts, remark = re.fullmatch(pattern, text).groups()
        meets = np.ones(len(measured), dtype=bool)
        for condition in split(conditions, " AND ") if conditions else []:
            name = self._name(condition)
            assert self._holds(name, condition, row[name]).all(), f"{text}: not the row's"
            meets &= self._holds(name, condition, measured[name])
        (own,), found = predictions(self.source, row), np.array(predictions(self.source, measured))
        agrees = found == own
        if within := re.fullmatch(r"within (\S+) of (\S+)", outcome):
            agrees, outcome = abs(found - own) <= float(within[1]), within[2]
        assert is_printed_as(own, outcome), text
        hits, rows = agrees[meets].sum(), meets.sum()
        assert [*map(int, counts)] == [hits, rows], text
        is_majority = binom.sf(hits - 1, rows, 0.5) < 0.05
        assert hedge == ("USUALLY" if is_majority else "UNCONFIRMED"), text
        assert (remark is None) == (is_majority and hits / rows >= 0.95), text

    def check_change(self, text, row):
        """The change starts from the row's values, and leads to the printed outcome."""
        pattern = r"(.*) changes? it to (.*) \((?:from (\S+)|(.*) of (.*): (\S+) -> (\S+))\)"
        changes, outcome, start, what, label, *numbers = re.fullmatch(pattern, text).groups()
        changed = row.copy()
        for change in split(changes, " and "):
            name = self._name(change)
            old, new = (self._value(name, v) for v in split(split(change, " ", 1)[1], " -> "))
            assert self._column(name, [old]).equals(self._column(name, list(row[name]))), text
            changed[name] = self._column(name, [new]).set_axis(row.index)
        before, after = (predictions(self.source, each)[0] for each in (row, changed))
        assert is_printed_as(after, outcome), text
        assert after != before, text
        assert start is None or is_printed_as(before, start), text
        if what == "probability":
            fitted = self.source if hasattr(self.source, "classes_") else self.source.estimator_
            at = [*map(str, np.ravel(fitted.classes_))].index(unquoted(label))
            for frame, number in zip((row, changed), map(Decimal, numbers), strict=True):
                with warnings.catch_warnings(action="ignore"):
                    true = self.source.predict_proba(frame.copy())[0, at]
                last_digit = 10.0 ** min(number.as_tuple().exponent, number.adjusted() - 1)
                assert abs(true - float(number)) <= last_digit / 2 + 1e-6, text

    def _name(self, text):
        words = map(unquoted, split(text.lstrip("("), " "))
        return next(word for word in words if word in self.X)

    def _column(self, name, values):
        dtype = self.X[name].dtype
        if isinstance(dtype, pd.CategoricalDtype):
            others = [v for v in values if v in self.unseen.get(name, ())]
            dtype = pd.CategoricalDtype([*dtype.categories, *dict.fromkeys(others)])
        return pd.Series(values, dtype=object).astype(dtype)

    def _value(self, name, text):
        if text in ("missing", "None"):
            return np.nan if text == "missing" else None
        text = unquoted(text)
        if self.X[name].dtype.kind in "fiu":
            return int(text) if re.fullmatch(r"-?\d+", text) else float(text)
        return next((label for label in self.X[name].dropna() if str(label) == text), text)

    def _candidates(self, name, condition, own):
        """The training values, unseen labels, and both sides of each printed bound."""
        column = self.X[name]
        values = [*{repr(v): v for v in [*column, own]}.values(), *self.unseen.get(name, ())]
        if column.dtype.kind in "fiu" and name not in self.unseen and "{" not in condition:
            for bound in re.findall(r"(?<=[ (])-?\d[\d.]*(?:e[-+]\d+)?", f" {condition}"):
                at = self._column(name, [self._value(name, bound)]).iloc[0]
                if column.dtype.kind == "f":
                    values += [at, *(np.nextafter(at, type(at)(end)) for end in (-1e30, 1e30))]
                else:
                    values += [at - 1, at, at + 1]
        return self._column(name, values)

    def _draw(self, values, random):
        """Positions, half of them among the extremes, nulls and last values, which break rules."""
        odd = [*np.flatnonzero(values.isna()), *range(len(values))[-6:]]
        if values.dtype.kind in "fiu" and values.notna().any():
            odd += [values.argmin(), values.argmax()]
        plain = random.integers(0, len(values), POINTS)
        return np.where(random.random(POINTS) < 0.5, random.choice(odd, POINTS), plain)

    def _holds(self, name, condition, values):
        is_none = np.array([value is None for value in values])
        is_missing = values.isna().to_numpy() & ~is_none
        if inner := re.fullmatch(r"\((.*) or missing\)", condition):
            return self._holds(name, inner[1], values) | is_missing
        is_known = ~values.isin(self.unseen.get(name, ())).to_numpy(dtype=bool)

        def among(items):
            labels = [self._value(name, item) for item in re.findall(ITEM, items)]
            present = self._column(name, [label for label in labels if label is not None])
            return values.isin(present).to_numpy(dtype=bool) | (is_none & (None in labels))

        words = split(condition, " ")
        match split(" ".join(words[1:]), " ", 1):
            case ["is", "missing" | "not missing" as what]:
                return is_missing == (what == "missing")
            case ["is", "anything"]:
                return np.ones(len(values), dtype=bool)
            case ["is", "not an unknown label"]:
                return is_known
            case ["is", "not infinite"]:
                return ~np.isinf(values.to_numpy())
            case ["is", rest]:
                others = re.fullmatch("a known label(?: other than (.*))?", rest)[1]
                return is_known & ~is_missing & ~among(others or "")
            case ["=" | "in", items]:
                return among(items)
            case ["not", items]:
                return ~is_missing & ~among(items.removeprefix("in "))
        inside = ~is_missing
        for left, sign, right in zip(words[::2], words[1::2], words[2::2], strict=False):
            sides = (values if unquoted(w) == name else self._value(name, w) for w in (left, right))
            inside &= SIGNS[sign](*sides).fillna(False).to_numpy(dtype=bool)
        return inside
