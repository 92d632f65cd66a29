"""An audit as JSON data, in the format that `docs/stored-audits.md` describes.

Every later release must open what this one writes. To change the format, raise `VERSION` and add a
step to `_upgraded`.
"""

import math
import re
import sys
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import suppress
from fractions import Fraction
from itertools import chain, islice, product
from typing import Any, get_args, get_origin, get_type_hints

import numpy as np
import pandas as pd

from whyproof.audit import table
from whyproof.audit.setting import Setting
from whyproof.audit.table import KeptRow, one_row, without_dropped
from whyproof.errors import BadValue, WhyproofError, listing
from whyproof.model.codes import UnknownCode
from whyproof.model.domain import plain as python_value
from whyproof.model.features import MISSING, CategoricalFeature, Feature
from whyproof.model.grouping import Grouping
from whyproof.model.model import Model
from whyproof.model.offsets import inputs_of
from whyproof.model.rows import unnamed
from whyproof.results.answers import plain_data
from whyproof.settings import Settings

FORMAT, VERSION = "whyproof-audit", 1
#: Readings of a row's nulls that are tried, for a file that does not tell `None` from NaN.
MOST_READINGS = 256

_SIGNS_OF_DAMAGE = (
    *(LookupError, TypeError, ValueError),
    *(AttributeError, ArithmeticError, RecursionError),
)
_BARE_THRESHOLD = re.compile(r", decision threshold \S+$")
_RELEVANCE = ("relevant", "irrelevant", "undecided")
_UNKNOWN_CODE = re.compile(r"<code (\S+)>")

#: All that an audit holds beside its explainer.
Contents = tuple[pd.DataFrame, Setting, dict[int, KeptRow]]


def write_audit(
    findings: pd.DataFrame, setting: Setting, kept: Mapping[int, KeptRow], model: Model
) -> dict[str, Any]:
    """The audit as data that `json.dumps` takes."""
    rows = [
        {"position": at, **row._asdict(), "values": list(map(_stored, row.values))}
        for at, row in kept.items()
    ]
    return {
        "format": FORMAT,
        "version": VERSION,
        "features": list(model.feature_names),
        "index": list(map(_stored, findings.index.tolist())),
        "index_names": list(map(_stored, findings.index.names)),
        "findings": plain_data({name: column.tolist() for name, column in findings.items()}),
        "exact": bool(findings[table.SIZES[0]].dtype == object),
        "setting": plain_data(setting._asdict()),
        "kept": rows,
    }


def read_audit(plain: Any, settings: Settings) -> Contents:
    """What any release has written, for an explainer with these settings."""
    model = settings.structure("an audit")
    if not isinstance(plain, Mapping) or plain.get("format", FORMAT) != FORMAT:
        raise WhyproofError("this is no stored audit; pass what to_plain gave, as json.load does.")
    version = plain.get("version", 0)
    if isinstance(version, int) and version > VERSION:
        raise WhyproofError(
            f"this audit was stored in version {version} of the format, and this whyproof reads up "
            f"to version {VERSION}; upgrade whyproof."
        )
    try:
        findings, setting, kept = _read(_upgraded(plain, model), model)
        return findings, _with_class_of_threshold(setting, settings), kept
    except WhyproofError:
        raise
    except _SIGNS_OF_DAMAGE as error:
        raise WhyproofError(
            f"this is no whole stored audit ({type(error).__name__}: {str(error)[:200]}); pass all "
            "that to_plain gave, unchanged."
        ) from None


def _read(plain: Mapping[str, Any], model: Model) -> Contents:
    setting = Setting(**{field: _as_tuples(value) for field, value in plain["setting"].items()})
    for field, kind in get_type_hints(Setting).items():
        if not _is_of_type(getattr(setting, field), kind):
            raise TypeError(f"its setting has no proper {field}")
    names = _current_names(plain["features"], model) | {name: name for name, _ in setting.groups}
    columns = dict(plain["findings"])
    for column in set(table.FEATURE_SETS) & set(columns):
        columns[column] = [tuple(names[name] for name in each) for each in columns[column]]
    for column in table.SIZES if plain["exact"] else ():
        columns[column] = [None if size is None else Fraction(size) for size in columns[column]]
    columns["prediction"] = _predictions(columns["prediction"], model)
    index = _index(list(map(_value, plain["index"])), list(map(_value, plain["index_names"])))
    if set(map(len, columns.values())) != {len(index)}:
        raise ValueError("its columns differ in length")
    units = Grouping(model.feature_names, setting.groups).names
    _check_findings(columns, units, model)
    findings = table.findings_frame(columns, index, plain["exact"])
    scored = len(units) * setting.has_scores
    kept = {row["position"]: _kept_row(row, model, scored) for row in plain["kept"]}
    if set(kept) != set(table.worth_keeping(findings)):
        raise ValueError("it lacks rows that a report details")
    return findings, setting, kept


def _is_of_type(value: Any, kind: Any) -> bool:
    """For plain types, and tuples of them."""
    if get_origin(kind) is not tuple or not isinstance(value, tuple):
        return type(value) is kind
    kinds = get_args(kind)
    kinds = kinds[:1] * len(value) if kinds[-1] is ... else kinds
    return len(kinds) == len(value) and all(map(_is_of_type, value, kinds))


def _check_findings(columns: Mapping[str, list[Any]], units: Sequence[str], model: Model) -> None:
    """Refuse values that no audit has, and that a frame would take or convert without a word."""
    if model.classes is not None and not set(columns["prediction"]) <= set(model.classes):
        raise ValueError("it has a prediction that is no class of this model")
    for sets in set(zip(*(columns[each] for each in _RELEVANCE), strict=True)):
        if sorted(chain(*sets)) != sorted(units):
            raise ValueError("a row does not list every feature once")
    strengths = chain(*(columns.get(each, ()) for each in table.STRENGTHS))
    if not all(each is None or 0 <= each <= 1 for each in strengths):
        raise ValueError("it has a strength that is no share")
    if not all(isinstance(each, bool) for each in columns["reason_minimal"]):
        raise TypeError("reason_minimal is not true or false")


def _with_class_of_threshold(setting: Setting, settings: Settings) -> Setting:
    """Release 0.1.0 did not name the class of a threshold, which was always the second."""
    classes = settings.model.classes
    if classes is None or not _BARE_THRESHOLD.search(setting.model):
        return setting
    return setting._replace(model=f"{setting.model} for class {settings.class_name(classes[1])}")


def _as_tuples(value: Any) -> Any:
    return tuple(map(_as_tuples, value)) if isinstance(value, list) else value


def _current_names(stored: list[str], model: Model) -> dict[str, str]:
    """Features that were stored without names of their own may have some by now."""
    if tuple(stored) not in (model.feature_names, unnamed(len(model.features))):
        raise WhyproofError(
            f"this audit is of a model with the features {listing(stored)}, but the explainer's "
            f"has {listing(model.feature_names)}; pass the explainer that made it."
        )
    return dict(zip(stored, map(sys.intern, model.feature_names), strict=True))


def _predictions(stored: list[Any], model: Model) -> list[Any]:
    """A class that JSON has no type for was stored as its text."""
    labels = {plain_data(label): label for label in model.classes or ()}
    return [labels.get(each, each) if isinstance(each, str) else each for each in stored]


def _index(labels: list[Any], names: list[Any]) -> pd.Index:
    if len(names) > 1:
        return pd.MultiIndex.from_tuples(labels, names=names)
    return pd.Index(labels, name=names[0], tupleize_cols=False)


def _kept_row(row: Mapping[str, Any], model: Model, scored: int) -> KeptRow:
    values = _row_values(row["values"], model)
    scores = [float(score) for score, _ in zip(row["scores"], range(scored), strict=True)]
    if row["side"] not in (-1, 0, 1):
        raise ValueError("a row's side is no sign")
    output = None if row["output"] is None else float(row["output"])
    return KeptRow(values, scores, int(row["side"]), output)


def _row_values(stored: Sequence[Any], model: Model) -> list[Any]:
    pairs = zip(without_dropped(model, stored), inputs_of(model), strict=True)
    return [_cell_value(*pair) for pair in pairs]


def _stored(value: Any) -> Any:
    """A value as JSON holds it, or else as an object that says its type."""
    if isinstance(value, np.number) and value.dtype not in (np.int64, np.float64):
        return {"type": value.dtype.name, "value": repr(value.item())}
    value = python_value(value)
    if isinstance(value, float) and not math.isfinite(value):
        return {"type": "float64", "value": repr(value)}
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, tuple):
        return list(map(_stored, value))
    if value is pd.NA or value is pd.NaT:
        return {"type": str(value)}
    if isinstance(value, pd.Timestamp):
        return {"type": "timestamp", "value": value.isoformat()}
    return {"type": "text", "value": str(value)}


def _value(stored: Any) -> Any:
    match stored:
        case list():
            return tuple(map(_value, stored))
        case {"type": "<NA>" | "NaT" as null}:
            return pd.NA if null == "<NA>" else pd.NaT
        case {"type": "timestamp", "value": text}:
            return pd.Timestamp(text)
        case {"type": "text", "value": text}:
            return text
        case {"type": dtype, "value": text} if np.dtype(dtype).kind in "fiu":
            return np.dtype(dtype).type(text)
        case dict():
            raise ValueError(f"no value is stored as {stored}")
    return stored


def _cell_value(stored: Any, feature: Feature) -> Any:
    """One value of a row. What was stored as text is the number or the category that it spells."""
    value = _value(stored)
    if type(value) is int and -(2**63) <= value < 2**63:
        return np.int64(value)
    if not (isinstance(stored, dict) and stored["type"] == "text"):
        return value
    if not isinstance(feature, CategoricalFeature):
        return float(Fraction(value) if "/" in value else value)
    if value in feature.categories:
        return value
    if code := _UNKNOWN_CODE.fullmatch(value):
        return UnknownCode(float(code[1]))
    return next((label for label in feature.categories if str(label) == value), value)


def _upgraded(plain: Mapping[str, Any], model: Model) -> Mapping[str, Any]:
    """The data in the current version."""
    return plain if "version" in plain else _from_unversioned(plain, model)


def _from_unversioned(plain: Mapping[str, Any], model: Model) -> dict[str, Any]:
    """Release 0.1.0 wrote no feature names, each null as `None`, and other odd values as text."""
    findings, index = plain["findings"], plain["index"]
    named = {name for kind in _RELEVANCE for names in findings[kind][:1] for name in names}
    candidates = model.feature_names, unnamed(len(model.features))
    features = next((each for each in candidates if set(each) >= named), sorted(named))
    _current_names(list(features), model)
    predictions = _predictions(findings["prediction"], model)
    rows = [
        {
            "position": at,
            "values": _likeliest_reading(values, predictions[at], model),
            "scores": scores,
            "side": side,
            "output": None,
        }
        for at, (values, scores, side) in plain["kept"]
    ]
    fields = ("model", "attribution", "domain", "top", "notes")
    return {
        **plain,
        "features": list(features),
        "index_names": [None] * (len(index[0]) if index and isinstance(index[0], list) else 1),
        "setting": dict(zip(fields, plain["setting"], strict=True)),
        "kept": rows,
    }


def _likeliest_reading(values: Sequence[Any], prediction: Hashable, model: Model) -> Sequence[Any]:
    """The row with each null as NaN, unless only `None` there gives the stored prediction."""
    choices = (list(_readings(*pair)) for pair in zip(values, model.features, strict=True))
    readings = list(islice(product(*choices), MOST_READINGS))
    for reading in readings if len(readings) > 1 else ():
        row = one_row(model, _row_values(reading, model))
        with suppress(BadValue):
            if model.predict(row)[0] == prediction:
                return reading
    return readings[0]


def _readings(stored: Any, feature: Feature) -> Iterator[Any]:
    if stored is not None:
        yield {"type": "text", "value": stored} if isinstance(stored, str) else stored
        return
    cells: dict[int, Any] = {}
    for null in math.nan, None:
        with suppress(BadValue):
            cells.setdefault(int(feature.encode(np.array([null], dtype=object))[0]), null)
    yield from map(_stored, (cells or {MISSING: math.nan}).values())
