"""Claims from a TOML file or from options. A table that is not understood in full is an error."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from whyproof.batch.chunks import features_of
from whyproof.cli import specs
from whyproof.cli.context import CommandContext
from whyproof.cli.documents import toml_table
from whyproof.cli.option_groups import ClaimOptions
from whyproof.errors import WhyproofError, listing
from whyproof.results.check import Check
from whyproof.runtime.fingerprint import file_hash

#: The key that gives a table its kind, and the further keys of that kind. All may have a `name`.
KINDS = {
    "ignores": ("gap",),
    "monotone": ("increasing", "target"),
    "rule": ("prediction",),
    "agrees": ("gap",),
}
_LAYOUT = "give each claim a [[check]] table with one of " + listing(KINDS)


class Claim(NamedTuple):
    """One table of a file, or the same from options, and `where` it stands for a message."""

    kind: str
    table: Mapping[str, Any]
    where: str

    @property
    def other_model(self) -> Path | None:
        """The file that it reads, if any."""
        return Path(self.table["agrees"]) if self.kind == "agrees" else None


def claims_in(paths: Sequence[Path] | None) -> list[Claim]:
    """The claims of any files. Other models are found from each file's folder."""
    return [claim for path in paths or () for claim in _claims_of(path)]


def _claims_of(path: Path) -> list[Claim]:
    document = toml_table(path)
    tables = document.get("check")
    if unknown := [key for key in document if key != "check"]:
        raise WhyproofError(f"{path} has {listing(unknown)} outside any check; {_LAYOUT}.")
    if not tables or not isinstance(tables, list) or not all(isinstance(t, dict) for t in tables):
        raise WhyproofError(f"{path} holds no list of checks; {_LAYOUT}.")
    return [_claim(t, f"{path}, check {at}", path.parent) for at, t in enumerate(tables, start=1)]


def typed_claims(typed: ClaimOptions) -> Iterator[Claim]:
    """The claims of options. Names and conditions stay text until the model is known."""
    gap, target = _once("gap", typed.gap), _once("target", typed.target)
    if gap and not (typed.ignores or typed.agrees):
        raise WhyproofError("--gap goes with --ignores or --agrees; a file has its own gaps.")
    if target and not (typed.increasing or typed.decreasing):
        raise WhyproofError("--target goes with --increasing or --decreasing; leave it out.")
    for names in typed.ignores or ():
        yield Claim("ignores", {"ignores": names, **gap}, "--ignores")
    for way in "increasing", "decreasing":
        for name in getattr(typed, way) or ():
            table = {"monotone": name, "increasing": way == "increasing", **target}
            yield Claim("monotone", table, f"--{way}")
    for text in typed.rule or ():
        conditions, arrow, prediction = text.rpartition("=>")
        if not arrow:
            raise WhyproofError(f"--rule has {text!r}; write it like 'defaults=3..;sex=f=>reject'.")
        yield Claim("rule", {"rule": conditions, "prediction": prediction.strip()}, "--rule")
    for path in typed.agrees or ():
        yield Claim("agrees", {"agrees": path, **gap}, "--agrees")


def decided(claims: Sequence[Claim], context: CommandContext) -> list[Check]:
    """The check of each claim."""
    checks = []
    for claim in claims:
        try:
            check = _check(claim.kind, claim.table, context)
        except WhyproofError as error:
            raise WhyproofError(f"{claim.where}: {error}") from None
        checks.append(replace(check, name=claim.table.get("name", "")))
    return checks


def _once(key: str, values: Sequence[Any] | None) -> dict[str, Any]:
    """An option that all typed claims share. A second value must not replace the first unseen."""
    if len(set(values or ())) > 1:
        raise WhyproofError(
            f"--{key} is given more than once, but applies to all claims among the options; give "
            "each claim its own in a file for --checks."
        )
    return {key: values[0]} if values else {}


def _claim(table: dict[str, Any], where: str, folder: Path) -> Claim:
    kinds = [key for key in table if key in KINDS]
    if len(kinds) != 1:
        raise WhyproofError(f"{where} has {listing(table) or 'no keys'}; {_LAYOUT}.")
    allowed = [*kinds, *KINDS[kinds[0]], "name"]
    if unknown := [key for key in table if key not in allowed]:
        raise WhyproofError(f"{where} has {listing(unknown)}; it can have {listing(allowed)}.")
    if "rule" in table and not (isinstance(table["rule"], dict | str) and "prediction" in table):
        raise WhyproofError(
            f"{where} needs conditions and a prediction, such as rule = {{defaults = {{low = 3}}}} "
            'and prediction = "reject".'
        )
    if isinstance(table.get("ignores"), dict):
        raise WhyproofError(f'{where} has a table as ignores; give a list, such as ["sex"].')
    for key in "name", "agrees", "monotone":
        if not isinstance(table.get(key, ""), str):
            raise WhyproofError(f"{where} has {key} = {table[key]!r}; give one text in quotes.")
    other = {"agrees": folder / table["agrees"]} if "agrees" in table else {}
    return Claim(kinds[0], table | other, where)


def _check(kind: str, table: Mapping[str, Any], context: CommandContext) -> Check:
    explainer, given, gap = context.explainer, table[kind], table.get("gap", 0.0)
    if kind == "ignores":
        names = context.names([given], None) if isinstance(given, str) else given
        return explainer.check_ignores(names, gap=gap)
    if kind == "agrees":
        check = explainer.check_agrees(context.other_model(path := Path(given)), gap=gap)
        note = f"The other model is {path.name}, with the SHA-256 {file_hash(path)}."
        return replace(check, notes=(note, *check.notes))
    if kind == "monotone":
        target = _outcome(table.get("target"), context)
        return explainer.check_monotone(given, table.get("increasing", True), target=target)
    if isinstance(given, str):
        typed = given.split(";")
    else:
        listed = {name: c if isinstance(c, dict | list) else [c] for name, c in given.items()}
        typed = [json.dumps(listed, default=str)]
    try:
        features = features_of(explainer.model, explainer.data)
        conditions = specs.domain([each.strip() for each in typed if each.strip()], features)
    except WhyproofError as error:
        message = str(error).replace("--domain", "the condition")
        raise WhyproofError(re.sub(r'"(low|high|values)":', r"\1 =", message)) from None
    return explainer.check_rule(conditions, _outcome(table["prediction"], context))


def _outcome(given: Any, context: CommandContext) -> Any:
    """A class or a regressor's number, which text may spell."""
    if not isinstance(given, str):
        return given
    try:
        return context.named_class(given) if context.explainer.model.classes else float(given)
    except ValueError:
        return given
