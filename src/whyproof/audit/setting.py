"""What an audit checked, and relative to what: all that a signature under it refers to."""

import hashlib
from collections.abc import Sequence
from typing import Any, NamedTuple

from whyproof.audit.matching import joined_match
from whyproof.errors import WhyproofError
from whyproof.model.model import Model
from whyproof.model.rows import Rows

#: Parts of one audit must agree in these.
_SHARED = (
    *("model", "attribution", "domain", "top", "notes"),
    *("groups", "never", "only", "has_scores"),
)
#: Parts may differ in these, and the whole then names each.
_LISTED = ("decision", "effort", "comparison", "model_hash", "data_hash")


class Setting(NamedTuple):
    """What was audited, in words. A text is empty where an earlier release did not record it.

    Attributes
    ----------
    match
        What scores that the user brought add up to.
    has_scores
        False for an audit of codes that were sent.
    groups
        Each group's name and features.
    only
        The prediction of all audited rows, if the others were left out.
    decision, effort
        How a prediction is reached, and how far the proofs were pursued.
    comparison
        The rows on which strength was measured. Empty without `data`.
    form_letters
        For each prediction, the codes that stand for "the same codes for everyone".
    date
        The day on which the audit ran, as in 2027-01-31.
    model_hash, data_hash, rows_hash
        SHA-256 digests: of the model as it was read, and of the columns that it tests in `data` and
        in the audited rows.
    files
        For an audit of files: what each was used as, its name, and the SHA-256 of its bytes.
    checks
        For each check of the whole model: its status, claim, details and example, in words.
    never
        The features or groups that may not be cited.
    """

    model: str
    attribution: str
    domain: str
    top: int
    notes: tuple[str, ...]
    match: str = ""
    has_scores: bool = True
    groups: tuple[tuple[str, tuple[str, ...]], ...] = ()
    only: str = ""
    decision: str = ""
    effort: str = ""
    comparison: str = ""
    form_letters: tuple[tuple[str, tuple[str, ...]], ...] = ()
    date: str = ""
    model_hash: str = ""
    data_hash: str = ""
    rows_hash: str = ""
    files: tuple[tuple[str, str, str], ...] = ()
    checks: tuple[tuple[str, str, tuple[str, ...], str], ...] = ()
    never: tuple[str, ...] = ()


def joined_setting(parts: Sequence[Setting], row_counts: Sequence[int]) -> Setting:
    """The setting of an audit that is made of parts with so many rows."""

    def distinct(field: str) -> list[Any]:
        return list(dict.fromkeys(getattr(part, field) for part in parts))

    for field in _SHARED:
        first, *others = distinct(field)
        if others:
            raise WhyproofError(
                f"concat needs audits with the same setting, but their {field} differs: {first!r} "
                f"against {others[0]!r}; audit every part alike."
            )
    listed: dict[str, Any] = {field: "; ".join(filter(None, distinct(field))) for field in _LISTED}
    hashes = [part.rows_hash for part in parts]
    return parts[0]._replace(
        **listed,
        match=joined_match({p.match for p, rows in zip(parts, row_counts, strict=True) if rows}),
        form_letters=tuple(dict.fromkeys(each for part in parts for each in part.form_letters)),
        date=max(part.date for part in parts),
        rows_hash=_added([int(each, 16) for each in hashes]) if all(hashes) else "",
        files=tuple(dict.fromkeys(each for part in parts for each in part.files)),
        checks=tuple(dict.fromkeys(each for part in parts for each in part.checks)),
    )


def rows_hash(model: Model, rows: Rows) -> str:
    """The sum of each row's SHA-256, so that it does not depend on how rows are cut into chunks."""
    offset = range(len(model.features), len(rows.names))
    columns = [
        rows.columns[at].tolist() for at in [*model.is_tested.nonzero()[0].tolist(), *offset]
    ]
    lines = (repr(line).encode() for line in zip(*columns, strict=True))
    return _added([int.from_bytes(hashlib.sha256(line).digest()) for line in lines])


def _added(digests: Sequence[int]) -> str:
    return f"{sum(digests) % 2**256:064x}"
