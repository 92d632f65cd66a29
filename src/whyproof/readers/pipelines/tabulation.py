"""Reading an encoder or a binner by calling it once on every case that it can tell apart.

**Problem.** Dozens of steps in several libraries replace a label or a bin by some numbers, each
with its own rules for missing, rare and unknown values. Restating those rules would be long and
would go out of date.

**Idea.** A step's reader says only which *cases* each column has: the labels that the step knows,
or the intervals between its cuts. The step itself then fills in a table with the outputs for each
case, and shows by its errors which cases it refuses. To learn which column an output comes from,
the columns are numbered, and for each bit the step is called with only those columns varying whose
number has that bit.

**Why it is sound.** Calls alone prove nothing about the values that were not tried. The proof is
the reader's: it accepts only classes whose source shows that each output depends on one column,
and only through these cases. The calls test that as far as they can. Both ends of an interval must
give the same outputs, an output must not move with a second column, and a missing value must fare
alike in each type of column.

**Cost.** With k columns, about log2(k) calls on as many rows as a column has cases, and up to 2k
more for each kind of value that the step refuses.
"""

from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from whyproof.model.arrays import Bools, Floats, Longs
from whyproof.model.floats import FLOAT64_MAX
from whyproof.readers.library import without_warnings
from whyproof.readers.pipelines.dataflow import Dataflow
from whyproof.readers.pipelines.label_stages import CodeTable, is_real, unknown_label
from whyproof.readers.pipelines.stages import FlatValues, Stage, UnreadableStep
from whyproof.readers.pipelines.tabulated_stages import (
    MISSING_SPELLINGS,
    FindInterval,
    FindLabel,
    LostLabels,
)

#: The most entries of a step's table, which then takes 512 MB.
MOST_ENTRIES = 2**26

#: A step's `transform`, from a frame to a frame.
Transform = Callable[[pd.DataFrame], pd.DataFrame]


class Labels(NamedTuple):
    """The cases of a column of labels: each known label, missing, and any other label.

    Attributes
    ----------
    reserved
        Labels that the step tells apart although no row should hold them, such as its own name
        for a group. They are left out of the domain.
    """

    known: Sequence[Hashable]
    lost: LostLabels = LostLabels.NONE
    reserved: Sequence[Hashable] = ()


class Intervals(NamedTuple):
    """The cases of a column of numbers: missing, and the intervals that end with each cut.

    `usual` is a number that the step accepts.
    """

    cuts: Floats
    usual: float = 0.0


Cases = Labels | Intervals


class _Samples:
    """One value of each case of a column, and the cases that are found to be refused.

    `other_ends` holds a second value of each case. The last `special` cases are those of missing
    and unknown values, and `usual` is a case that the step accepts.
    """

    def __init__(self, cases: Cases) -> None:
        if isinstance(cases, Intervals):
            cuts = np.union1d(cases.cuts, [-np.inf, FLOAT64_MAX])
            self.cuts = cuts = cuts[cuts < np.inf]
            self.values = np.append(cuts, [np.inf, np.nan])
            self.other_ends = np.concatenate([[-np.inf], np.nextafter(cuts, np.inf), [np.nan]])
            self.usual, self.special, reserved = int(cuts.searchsorted(cases.usual)), 1, range(0)
        else:
            known: list[Any] = _distinct(cases.known)
            with suppress(TypeError):  # labels of mixed kinds keep the step's order
                known = sorted(known)
            labels = _distinct([*known, *cases.reserved])
            values = [*labels, *MISSING_SPELLINGS, unknown_label(labels)]
            self.values = self.other_ends = np.fromiter(values, dtype=object, count=len(values))
            self.usual, self.special = 0, len(MISSING_SPELLINGS) + 1
            reserved = range(len(known), len(labels))
        self.cases, self.refused = cases, np.zeros(len(self.values), dtype=bool)
        self.refused[list(reserved)] = True

    def accepted(self) -> Longs:
        """Each case, or the usual one in place of a refused one."""
        return np.where(self.refused, self.usual, np.arange(len(self.values)))

    def stage(self) -> Stage:
        """The stage that finds a value's case."""
        if isinstance(self.cases, Intervals):
            return FindInterval(self.cuts, self.refused)
        categories, accepts_unknown = [self.values[:-1].tolist()], not self.refused[-1]
        return FindLabel(categories, accepts_unknown, [False], self.refused, self.cases.lost)


class _Caller:
    """Calls a step on chosen cases of some columns, with the usual case in all other places."""

    def __init__(
        self, transform: Transform, names: Sequence[Hashable], samples: dict[int, _Samples]
    ) -> None:
        self._transform, self._names, self.samples = transform, names, samples

    def __call__(self, chosen: Mapping[int, Any], other_ends: bool = False) -> pd.DataFrame:
        count = max(map(len, chosen.values()), default=0) + 1  # the last row is all usual
        columns = {}
        for at, samples in self.samples.items():
            cases = np.full(count, samples.usual)
            cases[: len(chosen.get(at, ()))] = chosen.get(at, ())
            values = samples.values[cases]
            if other_ends:
                values[:-1] = samples.other_ends[cases[:-1]]
            columns[at] = pd.Series(values, dtype=values.dtype)
        return self._on(columns, count)

    def on_one_row(self, given: Mapping[int, pd.Series]) -> pd.DataFrame:
        """The outputs for these columns of one value each, in their own types."""
        usual = {at: each.values[[each.usual]] for at, each in self.samples.items()}
        return self._on({at: pd.Series(v, dtype=v.dtype) for at, v in usual.items()} | {**given}, 1)

    def _on(self, columns: dict[int, pd.Series], count: int) -> pd.DataFrame:
        others = dict.fromkeys(range(len(self._names)), pd.Series(np.zeros(count)))
        with without_warnings(), np.errstate(all="ignore"):
            return self._transform(pd.DataFrame(others | columns).set_axis(self._names, axis=1))

    def mark_refused(self, pairs: list[tuple[int, int]]) -> None:
        """Find by halving which of these (column, case) pairs make the step raise an error."""
        chosen: dict[int, list[int]] = {}
        for at, case in pairs:
            chosen.setdefault(at, []).append(case)
        try:
            self(chosen)
        except (ValueError, TypeError):
            if len(pairs) == 1:
                self.samples[pairs[0][0]].refused[pairs[0][1]] = True
            else:
                self.mark_refused(pairs[: len(pairs) // 2])
                self.mark_refused(pairs[len(pairs) // 2 :])


def tabulate(
    flow: Dataflow,
    transform: Transform,
    names: Sequence[Hashable],
    columns: Longs,
    cases: Mapping[Hashable, Cases],
) -> Longs:
    """Add a step to the dataflow, and return its output columns, which get their names.

    The step knows its input `columns` by `names`. It passes on or drops those without `cases`.
    """
    position = {name: at for at, name in enumerate(names)}
    samples = {position[name]: _Samples(each) for name, each in cases.items()}
    call = _Caller(transform, names, samples)
    try:
        _require_small(call({}).shape[1], samples)
        _find_refused(call)
        _refuse_unsteady_gaps(call)
        chosen = {at: each.accepted() for at, each in samples.items()}
        table = call(chosen)
        if not all(map(_same, _columns(table), _columns(call(chosen, other_ends=True)))):
            raise UnreadableStep("its output changes within one of its bins", "Update whyproof")
        sources = _sources(call, chosen, _columns(table))
    except (ValueError, TypeError) as error:
        cause = " ".join(str(error).split())[:200]
        raise UnreadableStep(f"it fails on values that it should take ({cause})") from error

    outputs = np.empty(len(sources), dtype=np.int64)
    groups: dict[tuple[int, Any], list[int]] = {}
    for output, (name, dtype) in enumerate(table.dtypes.items()):
        if name in position and position[name] not in samples:
            outputs[output] = columns[position[name]]
        else:  # a constant output goes with the column of its name, or else with any
            source = position.get(name, min(samples)) if sources[output] < 0 else sources[output]
            is_number = isinstance(dtype, np.dtype) and dtype.kind in "fiub"
            groups.setdefault((source, dtype if is_number else object), []).append(output)
    found = {at: flow.add(each.stage(), columns[[at]]) for at, each in samples.items()}
    for (source, dtype), group in groups.items():
        codes = table.iloc[: len(samples[source].values), group].to_numpy(dtype=dtype, copy=True)
        outputs[group] = flow.add(CodeTable(codes), found[source].repeat(len(group)))
    flow.names.update(zip(outputs.tolist(), table.columns, strict=True))
    return outputs


def _require_small(outputs: int, samples: dict[int, _Samples]) -> None:
    cases = max((len(each.values) for each in samples.values()), default=0)
    if cases * outputs > MOST_ENTRIES:
        reason = f"{cases:,} labels or bins by {outputs:,} outputs pass the limit, {MOST_ENTRIES:,}"
        raise UnreadableStep(reason, "Merge rare labels, or use scikit-learn's OneHotEncoder")


def _distinct(labels: Sequence[Hashable]) -> list[Hashable]:
    """The labels that are not missing, once each, as Python's own numbers and texts."""
    is_plain = (np.number, np.bool_, np.str_)
    present = (each for each in labels if not pd.isna(each))
    return list(dict.fromkeys(v.item() if isinstance(v, is_plain) else v for v in present))


def _find_refused(call: _Caller) -> None:
    """Try one kind of case at a time, since a step tends to refuse it in all columns or in none."""
    kinds: dict[int, list[tuple[int, int]]] = {}
    for at, samples in call.samples.items():
        first_special = len(samples.values) - samples.special
        for case in np.flatnonzero(~samples.refused).tolist():
            kinds.setdefault(max(case - first_special, -1), []).append((at, case))
    for kind, pairs in sorted(kinds.items()):
        if 0 < kind < len(MISSING_SPELLINGS):  # a step that refuses NaN takes no missing values
            for at, case in pairs:
                call.samples[at].refused[case] = call.samples[at].refused[case - kind]
        if pairs := [(at, case) for at, case in pairs if not call.samples[at].refused[case]]:
            call.mark_refused(pairs)


def _refuse_unsteady_gaps(call: _Caller) -> None:
    """Refuse each spelling of a missing label whose outputs depend on the column that holds it.

    pandas may match `None` otherwise when it is alone in a column, and `pd.NA` in a nullable type.
    Among numbers, whyproof tells no spellings apart, so all must have the outputs of NaN.
    """
    labelled = {at: each for at, each in call.samples.items() if isinstance(each.cases, Labels)}
    for spelling, dtype in (0, object), (0, "category"), (1, object), (2, object), (2, None):
        given, expected = {}, {}
        for at, samples in labelled.items():
            first = len(samples.values) - samples.special
            if not samples.refused[first + spelling]:
                given[at] = _gap(samples.values[[samples.usual, first + spelling]], dtype)
                expected[at] = [first + spelling * (not all(map(is_real, samples.values[:first])))]
        for at in _unlike(call, given, expected):
            labelled[at].refused[spelling - labelled[at].special] = True


def _gap(label_and_gap: FlatValues, dtype: Any) -> pd.Series:
    """The gap alone, in the type that it has beside the label. `None` asks for a nullable type."""
    column = pd.Series(label_and_gap, dtype=object)
    column = column.convert_dtypes() if dtype is None else column.astype(dtype)
    return column[1:].reset_index(drop=True)


def _unlike(call: _Caller, given: dict[int, pd.Series], expected: dict[int, Any]) -> list[int]:
    """The given columns that yield other outputs than the expected cases. An error yields none."""
    if not given:
        return []
    try:
        ours = call({at: expected[at] for at in given})[:1]
        if all(map(_same, _columns(call.on_one_row(given)), _columns(ours))):
            return []
    except (ValueError, TypeError):
        if len(given) == 1:
            return []
    if len(given) == 1:
        return list(given)
    halves = (dict(list(given.items())[half::2]) for half in (0, 1))
    return [at for half in halves for at in _unlike(call, half, expected)]


def _sources(call: _Caller, chosen: dict[int, Longs], outputs: list[FlatValues]) -> list[int]:
    """For each output: the input column with which it varies, or -1 if it is constant."""
    inputs = list(chosen)
    numbers = np.zeros(len(outputs), dtype=np.int64)
    for bit in range(len(inputs).bit_length()):
        varied = {at: chosen[at] for number, at in enumerate(inputs, 1) if number >> bit & 1}
        for output, values in enumerate(_columns(call(varied))):
            if not _same(values, outputs[output][-1:].repeat(len(values))):
                numbers[output] |= 1 << bit
                if not _same(values[:-1], outputs[output][: len(values) - 1]):
                    raise UnreadableStep("one of its outputs depends on several columns")
    return [inputs[number - 1] if number else -1 for number in numbers.tolist()]


def _columns(table: pd.DataFrame) -> list[FlatValues]:
    return [column.to_numpy() for _, column in table.items()]


def _same(first: FlatValues, second: FlatValues) -> bool:
    present: Bools = ~pd.isna(first)
    return np.array_equal(present, ~pd.isna(second)) and bool(
        (first[present] == second[present]).all()
    )
