"""Cells as numbers: correctly rounded, with either decimal mark, and never by a guess."""

from collections.abc import Callable, Iterable
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from whyproof.batch.reading.grid import text_of
from whyproof.errors import BadValue
from whyproof.model.arrays import Floats

#: What programs write for a missing value, in lower case.
MISSING_WORDS = ("", "na", "n/a", "#n/a", "<na>", "nan", "-nan", "null", "none")

#: Cells searched at a time for the decimal mark.
EVIDENCE_CELLS = 20_000

_SPACES = "[ '\u2019\u00a0\u202f\u2009]"
#: A number with one mark and three digits after it, such as 1.234, reads under both marks.
_AMBIGUOUS = r"^[-+]?[1-9]\d{0,2}[.,]\d{3}$"


def _number_pattern(mark: str | None) -> str:
    """Numbers with this decimal mark, or with none, perhaps with their thousands set apart."""
    other = {".": "|(,\\d{3})+", ",": "|(\\.\\d{3})+", None: ""}[mark]
    whole = rf"(\d+|[1-9]\d{{0,2}}(({_SPACES}\d{{3}})+{other}))"
    digits = whole if mark is None else rf"({whole}([{mark}]\d*)?|[{mark}]\d+)"
    return rf"^[-+]?({digits}(e[-+]?\d+)?|inf|infinity)$"


def settled_mark(columns: Iterable[pa.Array]) -> str | None:
    """The decimal mark of the first number, row by row, that can be read in only one way."""
    texts = (text for text in map(_typed_text, columns) if text is not None)
    marked = [text for text in texts if _holds(text, ".") or _holds(text, ",")]
    step = EVIDENCE_CELLS // max(len(marked), 1) + 1
    for start in range(0, len(marked[0]) if marked else 0, step):
        cells = _tidy(pa.concat_arrays([text[start : start + step] for text in marked]))
        point, comma = (
            _matches(cells, _number_pattern(mark)).reshape(len(marked), -1).T for mark in ".,"
        )
        if (telling := point != comma).any():
            return "." if point[telling][0] else ","
    return None


def parse_numbers(
    name: str, column: pa.Array, find_mark: Callable[[], str | None], usual: str | None
) -> Floats:
    """The column as float64, with NaN for missing.

    `find_mark` gives the decimal mark that the file or the user settles, and is called only if
    a cell needs it. `usual` is the mark that the format implies.
    """
    text = _typed_text(column)
    if text is None:
        return _floats(column)
    numbers = _parse_text(name, text, find_mark, usual)
    if pa.types.is_struct(column.type):
        return np.where(np.isnan(numbers), _floats(column.field("number")), numbers)
    return numbers


def is_boolean(column: pa.Array) -> bool:
    """Whether every cell is true, false or missing."""
    words = {"true", "false", *MISSING_WORDS}
    return all(text.as_py().strip().lower() in words for text in pc.unique(text_of(column)))


def _typed_text(column: pa.Array) -> pa.Array | None:
    """The cells that are stored as text; `None` for a column of a numeric type."""
    kind = column.type
    tests = pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean, pa.types.is_decimal
    if any(test(kind) for test in tests):
        return None
    if pa.types.is_struct(kind):
        return pc.if_else(column.field("number").is_null(), column.field("text"), "")
    return text_of(column)


def _parse_text(
    name: str, text: pa.Array, find_mark: Callable[[], str | None], usual: str | None
) -> Floats:
    has_point, has_comma = _holds(text, "."), _holds(text, ",")
    settled = find_mark() if has_point or has_comma else None
    mark = settled or usual
    if (mark == "." or not has_point) and (mark == "," or not has_comma):
        with suppress(pa.ArrowInvalid):  # the common case needs no pattern
            cells = _blank_as_null(pc.replace_substring(text, ",", ".") if has_comma else text)
            if np.isnan(numbers := _floats(cells)).sum() == cells.null_count:
                return numbers
    tidy = _tidy(text)
    valid = _matches(tidy, _number_pattern(mark)) | np.asarray(tidy.is_null())
    if settled is None and has_comma:  # 1,234 is not settled by the format alone
        valid &= ~_matches(tidy, ",")
    if not valid.all():
        row = int(valid.argmin())
        raise BadValue(name, row, _problem(text[row].as_py(), tidy[row : row + 1], mark))
    tidy = pc.replace_substring_regex(tidy, f"{_SPACES}|[{'.' if mark == ',' else ','}]", "")
    return _floats(pc.replace_substring(tidy, ",", "."))


def _problem(cell: str, tidy: pa.Array, mark: str | None) -> str:
    if _matches(tidy, _AMBIGUOUS)[0]:
        return (
            f"{cell!r} could have a decimal mark or a thousands mark; "
            "give the decimal mark with --decimal point or --decimal comma."
        )
    if any(_matches(tidy, _number_pattern(each))[0] for each in ".,"):
        return (
            f"{cell!r} does not fit the decimal mark {mark!r} of the rest of the file; "
            "write all numbers in one way."
        )
    return f"{cell!r} is not a number; correct it, or leave the cell empty."


def _tidy(text: pa.Array) -> pa.Array:
    """Trimmed and in lower case, with null for missing and digits for true and false."""
    text = pc.utf8_lower(pc.utf8_trim_whitespace(text))
    text = pc.replace_substring(text, "\u2212", "-")
    text = pc.if_else(pc.is_in(text, pa.array(MISSING_WORDS)), None, text)
    for word, digit in ("true", "1"), ("false", "0"):
        text = pc.if_else(pc.equal(text, word), digit, text)
    return text


def _blank_as_null(text: pa.Array) -> pa.Array:
    blank = pc.equal(text, "")
    return pc.if_else(blank, None, text) if blank.true_count else text


def _holds(text: pa.Array, character: str) -> bool:
    """Whether some cell holds an ASCII character. Searches the cells' bytes in one go."""
    _, offsets, data = text.buffers()
    if data is None or not len(text):
        return False
    ends = np.frombuffer(offsets, np.int32, text.offset + len(text) + 1)
    return character.encode() in data[int(ends[text.offset]) : int(ends[-1])].to_pybytes()


def _matches(text: pa.Array, pattern: str) -> np.ndarray:
    return np.array(pc.fill_null(pc.match_substring_regex(text, pattern), False))


def _floats(column: pa.Array) -> Floats:
    if pa.types.is_decimal(column.type):  # the direct cast does not round correctly
        column = column.cast(pa.string())
    return np.array(column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False))
