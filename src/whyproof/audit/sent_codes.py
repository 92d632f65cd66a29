"""The reason codes that were really sent, as the units that each row cites."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any

import pandas as pd

from whyproof.audit.provenance import BY_POSITION, doubt_of_labels
from whyproof.errors import WhyproofError, listing, repeated, suggestion
from whyproof.model.grouping import Grouping
from whyproof.model.rows import Layout, as_frame

#: `code_1`, and as people type it: `Code 1`, `reason_code1`, `Reason 1`.
CODE_COLUMN = re.compile(r"\s*(?:reason|code|reason[ _-]?code)[ _-]?(\d{1,9})\s*", re.IGNORECASE)
PREDICTION_COLUMN = "prediction"

_REMEDY = "pass the codes of these rows, in the same order"


class SentCodes:
    """A `codes` argument: a frame like that of `reason_codes`, or a list of names for each row.

    Attributes
    ----------
    lines
        For each row: its codes as they were given, without the missing ones.
    labels, predictions
        The rows' labels and predictions, where they came with the codes.
    """

    def __init__(self, codes: Any) -> None:
        self.labels: pd.Index | None = None
        self.predictions: list[Any] | None = None
        if isinstance(codes, pd.DataFrame | pd.Series):
            self.labels = codes.index
        if (frame := as_frame(codes)) is not None:
            codes = frame[code_columns(frame.columns)].to_numpy(object)
            if PREDICTION_COLUMN in frame:
                self.predictions = frame[PREDICTION_COLUMN].tolist()
        lines: list[Any] = list(codes) if _is_list(codes) else [None]
        if not all(map(_is_list, lines)):
            raise WhyproofError(
                "codes must be a frame with the columns code_1, code_2 and so on, or a list of "
                "names for each row, such as [['income', 'age'], ['debt']]."
            )
        self.lines = [[code for code in line if not _is_blank(code)] for line in lines]

    def check_labels(self, index: pd.Index) -> str:
        """Refuse codes with other row labels. The result is a remark on how they were paired."""
        try:
            doubt = None if self.labels is None else doubt_of_labels(self.labels, index, lines=1)
        except WhyproofError as error:
            doubt = str(error)
        if doubt not in (None, BY_POSITION):
            raise WhyproofError(
                f"codes and X have different row labels; {_REMEDY}, such as codes.loc[X.index]."
            )
        return doubt or ""

    def units(
        self, line: int, label: Any, grouping: Grouping, layout: Layout, top: int
    ) -> tuple[int, ...]:
        """The units that one line cites, in its order. Messages call its row `label`."""
        where = f"the codes of row {label!r}"
        units = tuple(_unit_of(code, where, grouping, layout) for code in self.lines[line])
        if twice := repeated(grouping.names[unit] for unit in units):
            raise WhyproofError(f"{where} hold {twice[0]!r} twice; keep one.")
        if len(units) > top:
            raise WhyproofError(
                f"row {label!r} has {len(units)} codes, but top is {top}; raise it."
            )
        return units


def code_columns(columns: Iterable[Any]) -> list[Any]:
    """The labels of the columns that hold codes, by their numbers."""
    columns = list(columns)
    found = [(int(m[1]), each) for each in columns if (m := CODE_COLUMN.fullmatch(str(each)))]
    if not found:
        raise WhyproofError(
            f"the codes have no column such as code_1, only {listing(columns) or 'none'}; call "
            "them code_1, code_2 and so on."
        )
    if twice := repeated(number for number, _ in found):
        rivals = [label for number, label in found if number == twice[0]]
        raise WhyproofError(f"the codes have the columns {listing(rivals)}; keep one of them.")
    found.sort()
    for expected, (number, label) in enumerate(found, start=min(found[0][0], 1)):
        if number != expected:  # the missing column may be there, under a misspelt name
            raise WhyproofError(
                f"the codes have the column {label!r}, but none for code {expected}; call them "
                "code_1, code_2 and so on, without a gap."
            )
    return [label for _, label in found]


def other_prediction(label: Any, given: Any, predicted: Any) -> WhyproofError:
    """The error for codes that come with a prediction which is not their row's."""
    return WhyproofError(
        f"the codes of row {label!r} are for the prediction {given!r}, but the model predicts "
        f"{predicted!r}, so they are for other rows, another model or another threshold; {_REMEDY}."
    )


def other_count(lines: int, counts: Sequence[int]) -> WhyproofError:
    """The error for codes of another number of rows than any of `counts`."""
    wanted = " or ".join(f"{count:,}" for count in dict.fromkeys(counts))
    return WhyproofError(
        f"there are codes for {lines:,} rows, but {wanted} rows to audit; {_REMEDY}. If they are "
        "for the rows with one prediction, name it in only."
    )


def _unit_of(code: Any, where: str, grouping: Grouping, layout: Layout) -> int:
    """A code is matched exactly or else, if that is not ambiguous, without case and spacing."""
    try:
        return grouping.position_of(code, layout, where)
    except WhyproofError:
        grouping.refuse_members([str(code)], f"a code among {where}")
    alike = [at for at, name in enumerate(grouping.names) if _folded(name) == _folded(str(code))]
    if len(alike) == 1:
        return alike[0]
    remedy = suggestion(str(code), grouping.names)
    if "__" in str(code):  # as a ColumnTransformer names its output
        remedy = "for encoded columns give the features' names, or the scores as attribution."
    raise WhyproofError(
        f"{where} hold the unknown code {code!r}. A code is a feature's name, or a name in groups, "
        f"which says what features it stands for; {remedy}"
    )


def _folded(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", text).casefold().split())


def _is_list(value: Any) -> bool:
    return pd.api.types.is_list_like(value) and not isinstance(value, dict)


def _is_blank(code: Any) -> bool:
    return not code.strip() if isinstance(code, str) else pd.isna(code) is True
