"""Options that stand for Python structures: typed in a short form, or given as a JSON file."""

import json
import math
import re
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import Any

from whyproof.cli.documents import is_file, json_object, place_of_key, unique
from whyproof.datafiles.columns import LabelParser
from whyproof.errors import WhyproofError, unknown_name
from whyproof.model.features import CategoricalFeature, Feature
from whyproof.model.grouping import read_groups
from whyproof.public import Ordering, Orders, Precedence, Rates, Symmetric, Tiers

_RANGE = re.compile(r"(.*?)\.\.(.*)")
_TRUTHS = "true", "false"
_ORDERINGS = "symmetric, tiers, precedence, rates or orders"


def ordering(spec: str) -> Ordering:
    """`--ordering`."""
    document = json_object("--ordering", spec)
    if document is None:
        kind, body = (*re.split("[=:]", spec, maxsplit=1), "")[:2]
        document = {kind: _short_ordering(kind.strip().lower(), body)}
    if len(document) != 1:
        raise WhyproofError(f"--ordering {spec} must hold one key: {_ORDERINGS}.")
    ((kind, value),) = document.items()
    match kind.strip().lower(), value:
        case "symmetric", _:
            return Symmetric()
        case "tiers", [_, *_]:
            return Tiers(*_tiers("--ordering", value))
        case "precedence", [_, *_]:
            return Precedence(value)
        case "rates", dict() if value:
            return Rates(value)
        case "orders", [_, *_]:
            return Orders(_weighted_orders(value))
    raise WhyproofError(
        f"--ordering {spec} is none of symmetric, 'tiers=a,b;...;c', 'precedence=a>c,b>c', "
        "'rates=a=5,c=0.1' and 'orders=a,b,c=3;b,a,c=1', nor a JSON file with one of these keys."
    )


def tiers(spec: str) -> list[Any]:
    """`--causes`: tiers as for `--ordering`, or in a JSON file under the key "tiers"."""
    document = json_object("--causes", spec)
    listed = _short_ordering("tiers", spec) if document is None else document.get("tiers")
    if not listed or not isinstance(listed, list) or len(document or ()) > 1:
        raise WhyproofError(
            f"--causes {spec} must hold tiers, and nothing else; write it like 'a,b;...;c', or "
            'give a JSON file with a list under its only key, "tiers".'
        )
    return _tiers("--causes", listed)


def groups(specs: Sequence[str], features: tuple[str, ...]) -> dict[str, Any]:
    """`--groups`. The error for a bad group in a file names its line."""

    def short(spec: str) -> list[tuple[str, Any]]:
        pairs = (_pair("--groups", part, "name=a,b", str.partition) for part in _split(spec, ";"))
        return [(name, _split(members)) for name, members in pairs]

    read = _mapping("--groups", specs, short)
    if (problem := _problem_of_groups(features, read.items())) is None:
        return read
    pairs = list(read.items())
    ends = range(1, len(pairs) + 1)
    last = next(end for end in ends if _problem_of_groups(features, pairs[:end]) == problem)
    raise WhyproofError(f"--groups{place_of_key(pairs[last - 1][0], specs)}: {problem}")


def details(specs: Sequence[str]) -> dict[str, Any]:
    """`--details`."""
    return _mapping(
        "--details", specs, lambda spec: [_pair("--details", spec, "'age=aged {}'", str.partition)]
    )


def class_names(specs: Sequence[str], classes: tuple[Hashable, ...] | None) -> dict[Hashable, Any]:
    """`--class-names`, by the labels that its keys spell."""

    def short(spec: str) -> list[tuple[str, Any]]:
        return [_pair("--class-names", part, "0=approve,1=decline") for part in _split(spec)]

    pairs = _mapping("--class-names", specs, short).items()
    return unique("--class-names", [(target(key, classes), name) for key, name in pairs])


def threshold(
    text: str, classes: tuple[Hashable, ...] | None, names: Mapping[Hashable, str] | None
) -> float | dict[Hashable, float]:
    """`--threshold`: a probability, alone or after its class."""
    named, sign, number = text.rpartition("=")
    probability = float(_number("--threshold", number))
    return {target(named.strip(), classes, names): probability} if sign else probability


def json_files(options: Mapping[str, Sequence[str] | str | None]) -> dict[str, Path]:
    """The files among the values of options, under their uses, numbered where there are several."""
    files: dict[str, Path] = {}
    for use, typed in options.items():
        paths = filter(is_file, [typed] if isinstance(typed, str) else typed or ())
        files |= numbered(use, [*map(Path, paths)])
    return files


def numbered(use: str, paths: Sequence[Path]) -> dict[str, Path]:
    """Files under their use, with a number where there are several."""
    return {f"{use} {at}" if len(paths) > 1 else use: p for at, p in enumerate(paths, start=1)}


def costs(specs: Sequence[str]) -> dict[str, Any]:
    """`--costs`."""
    return _mapping("--costs", specs, lambda spec: _weights("--costs", spec))


def limits(specs: Sequence[str]) -> dict[str, Any]:
    """`--limits`."""
    return _mapping("--limits", specs, lambda spec: _weights("--limits", spec))


def pairs(name: str, specs: Sequence[str] | None) -> list[Any] | None:
    """`--order` or `--linked`: chains of features, each of which pairs with the next."""
    if not specs or [spec.strip().lower() for spec in specs] == ["none"]:
        return [] if specs else None
    option, found = f"--{name}", []
    between, within, form = ("[,;]", "<=", "a<=b") if name == "order" else (";", ",", "a,b")
    for spec in specs:
        match json_object(option, spec):
            case None:
                chains = [_split(chain, within) for chain in re.split(between, spec)]
                if all(len(chain) > 1 for chain in chains):
                    found += [pair for chain in chains for pair in pairwise(chain)]
                    continue
            case dict(document) if [*document] == [name] and isinstance(document[name], list):
                found += document[name]
                continue
        raise WhyproofError(
            f"{option} has {spec!r}; write it like '{form}', as JSON like "
            f'{{"{name}": [["a", "b"]]}}, or give only none.'
        )
    return found


def names(specs: Sequence[str], known: Sequence[str]) -> tuple[str, ...]:
    """Feature names, each alone or several with commas between."""
    return tuple(name for spec in specs for name in ([spec] if spec in known else _split(spec)))


def target(
    text: str, classes: tuple[Hashable, ...] | None, names: Mapping[Hashable, str] | None = None
) -> Hashable:
    """The class that an option spells; else the text, which the Explainer knows or refuses."""
    if text in (names or {}).values():
        return text
    label = LabelParser(CategoricalFeature("", classes or ())).of_text(text)
    return text if label is None else label


def seconds(text: str) -> float | None:
    """`--time-limit`."""
    return None if text.strip().lower() == "none" else _number("--time-limit", text)


def domain(specs: Sequence[str], features: Sequence[Feature]) -> dict[str, Any]:
    """`--domain`: a tuple for a range and a list for values, as the Explainer takes them."""
    by_name = {feature.name: feature for feature in features}

    def short(spec: str) -> list[tuple[str, Any]]:
        name = max((name for name in by_name if spec.startswith(f"{name}=")), key=len, default="")
        name, text = (name, spec[len(name) + 1 :]) if name else _pair("--domain", spec, "age=1..9")
        if name not in by_name:
            raise unknown_name("--domain", name, by_name)
        return [(name, _short_limit(by_name[name], text))]

    limits = _mapping("--domain", specs, short)
    return {name: _limit(name, limit, by_name.get(name)) for name, limit in limits.items()}


def _short_ordering(kind: str, body: str) -> Any:
    if kind == "precedence":
        chains = [_split(chain.replace("->", ">"), ">") for chain in re.split("[,;]", body)]
        if any(len(chain) == 1 for chain in chains):
            return None
        return [chain[at : at + 2] for chain in chains for at in range(len(chain) - 1)]
    if kind == "rates":
        return unique("--ordering", _weights("--ordering", body))
    if kind == "orders":
        parts = (
            part.rpartition("=") if "=" in part else (part, "", "1") for part in _split(body, ";")
        )
        return [{"order": _split(o), "weight": _number("--ordering", w)} for o, _, w in parts]
    return [_split(tier) for tier in _split(body, ";")]


def _tiers(option: str, listed: list[Any]) -> list[Any]:
    if any(isinstance(tier, dict) for tier in listed):
        raise WhyproofError(f'{option} has an object as a tier; give a list, such as ["a", "b"].')
    return [... if tier in ("...", ["..."]) else tier for tier in listed]


def _weighted_orders(entries: list[Any]) -> dict[tuple[str, ...], Any]:
    """Each entry is an order, or {"order": ..., "weight": ...}."""
    weights: dict[tuple[str, ...], Any] = {}
    for entry in entries:
        match entry if isinstance(entry, dict) else {"order": entry, "weight": 1}:
            case {"order": list(order), "weight": int(weight) | float(weight)} if weight >= 0:
                key = tuple(map(str, order))
                weights[key] = weights.get(key, 0) + weight
            case _:
                raise WhyproofError(
                    f"--ordering has the order {json.dumps(entry)}; give a list of names, or "
                    '{"order": [...], "weight": 3} with a weight of at least 0.'
                )
    return weights


def _short_limit(feature: Feature, text: str) -> dict[str, Any]:
    option = f"--domain {feature.name}"
    labels = LabelParser(feature) if isinstance(feature, CategoricalFeature) else None
    if labels is not None and labels.is_known(text):
        return {"values": [text]}

    def entry(part: str) -> Any:
        if (labels is None or labels.are_numbers) and (ends := _RANGE.fullmatch(part)):
            pairs = zip(("low", "high"), ends.groups(), strict=True)
            return {key: _number(option, end) for key, end in pairs if end.strip()}
        if labels is not None:
            return labels.of_text(part)
        return part.lower() == "true" if part.lower() in _TRUTHS else _number(option, part)

    entries = list(map(entry, _split(text)))
    return entries[0] if len(entries) == 1 and isinstance(entries[0], dict) else {"values": entries}


def _limit(name: str, limit: Any, feature: Feature | None) -> Any:
    match limit:
        case {"values": list(values)} if len(limit) == 1:
            return [_limit(name, v, feature) if isinstance(v, dict) else v for v in values]
        case dict() if limit and limit.keys() <= {"low", "high"}:
            ends = limit.get("low", -math.inf), limit.get("high", math.inf)
            if all(type(end) in (int, float) and not math.isnan(end) for end in ends):
                return ends
            problem = "has an end that is no number (leave an open end out)"
        case [int() | float(), int() | float()] if not isinstance(feature, CategoricalFeature):
            problem = "could be a range or two values"
        case list():
            return _limit(name, {"values": limit}, feature)
        case _:
            problem = "is neither a range nor a list"
    raise WhyproofError(
        f"--domain of {name!r}, {json.dumps(limit)}, {problem}; "
        'write {"low": 1, "high": 9} or {"values": [1, 9]}.'
    )


def _mapping(
    option: str, specs: Sequence[str], short: Callable[[str], list[tuple[str, Any]]]
) -> dict[str, Any]:
    pairs: list[tuple[str, Any]] = []
    for spec in specs:
        document = json_object(option, spec)
        pairs += short(spec) if document is None else document.items()
    return unique(option, pairs)


def _problem_of_groups(features: tuple[str, ...], pairs: Iterable[tuple[str, Any]]) -> str | None:
    try:
        read_groups(features, dict(pairs))
    except WhyproofError as error:
        return str(error)
    return None


def _weights(option: str, text: str) -> list[tuple[str, Any]]:
    pairs = (_pair(option, part, "a=5,b=0.5") for part in _split(text))
    return [(name, _number(option, number)) for name, number in pairs]


def _pair(
    option: str,
    text: str,
    form: str,
    split: Callable[[str, str], tuple[str, str, str]] = str.rpartition,
) -> tuple[str, str]:
    name, sign, value = split(text, "=")
    if not sign:
        raise WhyproofError(f"{option} has {text!r}; write it like {form}, or give a .json file.")
    return name.strip(), value.strip()


def _split(text: str, separator: str = ",") -> list[str]:
    return [part.strip() for part in text.split(separator) if part.strip()]


def _number(option: str, text: str) -> float:
    try:
        number = float(text)
    except ValueError:
        raise WhyproofError(f"{option} has {text!r} where a number such as 0.5 belongs.") from None
    if math.isfinite(number):
        with suppress(ValueError):
            return int(text)  # exactly, also beyond 2^53
    return int(number) if number.is_integer() else number
