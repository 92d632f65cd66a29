"""Whatever leaves the program is true of the source model as it is printed, and holds no secret.

Each way out yields `Statement`s about the rows. A new kind of answer gets a field there and a check
in `check`; a new interface gets a function in `WAYS`; a new kind of model goes into `awkward`.
`LETTER_WAYS` do the same for reason codes and their strength, with groups and names for classes.
"""

import html
import io
import json
import pickle
import re
from functools import cache, partial
from itertools import product, zip_longest
from pathlib import Path
from typing import NamedTuple

import joblib
import numpy as np
import pandas as pd
import pytest

import awkward
import pipeline_zoo
import printed
import whyproof as wp
from stopping import stop_after_one_chunk
from whyproof.batch import Batch
from whyproof.cli.main import run


class Statement(NamedTuple):
    """What was printed about the row at a position. Each way out gives what it has."""

    row: int
    prediction: str | None = None
    rule: str | None = None
    change: str | None = None
    score: np.ndarray | None = None
    thumb: str | None = None


class Way:
    """One case, its explainer, and the files and commands of the current folder."""

    def __init__(self, name, request):
        self.case, self.explainer, self.request = awkward.case(name), explainer_of(name), request
        self.rows, self.data = self.case.rows, self.case.X
        self.features = [name for name in self.rows if name != self.case.offset]

    def write_rows(self, suffix):
        self.rows, path = self.case.as_in_a_file(self.case.rows), f"rows.{suffix}"
        getattr(self.rows, f"to_{suffix}")(path, index=False)
        return path

    def command(self, words, rows, *more):
        joblib.dump(self.case.estimator, "model.joblib")
        self.case.X.to_parquet("train.parquet")
        self.data = self.case.as_in_a_file(self.case.X)
        name, *options = [*words.split(), *more]
        options += ["--tolerance", str(self.case.tolerance)] * bool(self.case.tolerance)
        options += ["--offset", self.case.offset] * bool(self.case.offset)
        with pytest.raises(SystemExit, match=r"^0$"):
            run([name, "model.joblib", rows, "--train=train.parquet", "--trust-pickle", *options])
        return without_secrets(self.request.getfixturevalue("capsys").readouterr().out)


@cache
def explainer_of(name):
    case = awkward.case(name)
    return wp.Explainer(
        case.estimator, case.X, tolerance=case.tolerance, offset=case.offset, n_jobs=1
    )


def without_secrets(content):
    assert awkward.SECRET.encode() not in (
        content.encode() if isinstance(content, str) else content
    )
    return content


def of_report(path="report.html"):
    page = without_secrets(Path(path).read_text(encoding="utf-8"))
    lines, thumbs = printed.report_rows(page), re.findall(r'"proof thumb">(.*?)</p>', page, re.S)
    assert len(lines) == awkward.EXPLAINED
    for (label, prediction, rule, change), thumb in zip_longest(lines, thumbs):
        change = change if " it to " in change else None
        thumb = thumb and html.unescape(thumb).replace("\n", " ")
        yield Statement(int(label), prediction, rule, change, thumb=thumb)


def of_table(table):
    if isinstance(table, str):
        table = pd.read_csv(io.BytesIO(without_secrets(Path(table).read_bytes())), dtype=str)
    assert len(table) == awkward.EXPLAINED
    for line in table.to_dict("records"):
        rule, change = (None if pd.isna(line.get(k)) else line[k] for k in ("rule", "change"))
        if thumb := line.get("rule_of_thumb"):
            hits, rows = map(int, re.search(r"(\d+) of (\d+) such rows", thumb).groups())
            assert not rows or float(line["thumb_precision"]) == pytest.approx(hits / rows)
        yield Statement(int(line["row"]), str(line["prediction"]), rule, change, thumb=thumb)


def of_values(table, names):
    totals = table[[*names, "base_value"]].sum(axis=1).to_numpy().reshape(awkward.EXPLAINED, -1)
    return (Statement(at, score=total) for at, total in enumerate(totals))


def python_calls(way):
    explainer, rows = way.explainer, way.rows
    for at, prediction in enumerate(explainer.model.predict(rows).tolist()):
        yield Statement(at, str(prediction))
        for row in rows.iloc[[at]], rows.iloc[at]:
            reason, contrast = explainer.why(row), explainer.why_not(row)
            rule = str(reason).splitlines()[0]  # a second line tells of unbounded features
            yield Statement(at, str(reason.prediction), rule, contrast and str(contrast))
            yield of_thumb(at, explainer.rule_of_thumb(row))


def of_thumb(at, thumb):
    """Its fields, its JSON, its pickle and its table in a notebook all say what it prints."""
    data = json.loads(without_secrets(json.dumps(thumb.to_dict(), allow_nan=False)))
    assert data["text"] == repr(thumb) == repr(pickle.loads(without_secrets(pickle.dumps(thumb))))
    counts = f"{thumb.agreeing} of {thumb.rows}"
    assert f"({counts} such rows)" in data["text"]
    assert f">{counts}<" in without_secrets(thumb._repr_html_())
    assert (data["rows"], data["features"]) == (thumb.rows, list(data["rule"]))
    return Statement(at, str(data["prediction"]), thumb=data["text"])


def report(way):
    way.explainer.audit(way.rows).to_html("report.html")
    return of_report()


def pickled_audit(way):
    pickle.loads(without_secrets(pickle.dumps(way.explainer.audit(way.rows)))).to_html(
        "report.html"
    )
    return of_report()


def stored_audit(way):
    audit = way.explainer.audit(way.rows)
    stored = without_secrets(json.dumps(audit.to_plain(), allow_nan=False))
    opened = wp.Audit.from_plain(json.loads(stored), way.explainer)
    pd.testing.assert_frame_equal(opened.findings, audit.findings)
    opened.to_html("report.html")
    audit.to_html("direct.html")
    assert Path("report.html").read_bytes() == Path("direct.html").read_bytes()
    return of_report()


def batch_calls(way, rows=None, **options):
    batch = Batch(way.explainer, way.rows if rows is None else rows, chunk_rows=5, **options)
    yield from of_table(batch.why().frame)
    yield from of_values(batch.attribute().frame, way.features)
    batch.audit("findings.csv", report="report.html")
    yield from of_table("findings.csv")
    yield from of_report()


def batch_of_a_file(way):
    return batch_calls(way, way.write_rows("parquet"))


def dask(way):
    return batch_calls(way, client=way.request.getfixturevalue("client"))


def stop_and_resume(call):
    stop_after_one_chunk(call)
    assert all(without_secrets(part.read_bytes()) for part in Path().glob("*-parts/*.*"))
    assert call().resumed_rows == 10


def resumed_run(way):
    batch = Batch(way.explainer, way.rows, chunk_rows=10, resume=True)
    stop_and_resume(lambda: batch.why("reasons.csv"))
    stop_and_resume(lambda: batch.audit(report="report.html"))
    return [*of_table("reasons.csv"), *of_report()]


def commands(way, suffix):
    rows = way.write_rows(suffix)
    way.command("why --out reasons.csv", rows)
    yield from of_table("reasons.csv")
    way.command("audit --out findings.csv --report report.html", rows)
    yield from of_table("findings.csv")
    yield from of_report()
    way.command("attribute --out values.parquet", rows)
    yield from of_values(pd.read_parquet("values.parquet"), way.features)
    text = way.command("why --row 2", rows)
    patterns = r"Prediction +(.*)", r"^ +((?:IF|ALWAYS) .*)", r"^ +(.* it to .*)"
    found = (re.search(pattern, text, re.M) for pattern in patterns)
    thumb = re.search(r"Measured +(.*)", text)[1]
    yield Statement(2, *(each and each[1] for each in found), thumb=thumb)


def commands_on_csv(way):
    return commands(way, "csv")


def commands_on_parquet(way):
    return commands(way, "parquet")


WAYS = [
    *(python_calls, report, pickled_audit, stored_audit, batch_calls, batch_of_a_file),
    *(dask, resumed_run, commands_on_csv, commands_on_parquet),
]

#: Many ways print the same text about the same row, and one check will do.
checked = set()


def check(name, way, statements):
    case, rows = way.case, way.rows
    reader = printed.Reader(case.source, case.X, case.unseen)
    predictions = printed.predictions(case.source, rows)
    scores = (
        case.source.score(rows) if case.offset else pipeline_zoo.source_scores(case.source, rows)
    )
    unseen = way.data.loc[explainer_of(name)._thumb_rule_finder._parts[1].rows.index]
    checks = reader.check_rule, reader.check_change, partial(reader.check_thumb, measured=unseen)
    for at, prediction, rule, change, score, thumb in statements:
        row = rows.iloc[[at]]
        assert prediction is None or printed.is_printed_as(predictions[at], prediction)
        assert score is None or np.allclose(score, scores[at], atol=1e-5)
        for text, check_text in zip((rule, change, thumb), checks, strict=True):
            if text is not None and (key := (name, repr(row.values), text)) not in checked:
                check_text(text, row)
                checked.add(key)


#: Combinations differ only in their decision rule, so one goes every way, and the others these.
SHORT_WAYS = dict.fromkeys(set(awkward.COMBINED) - {"folds-2"}, (python_calls, commands_on_csv))


@pytest.mark.parametrize(
    ("name", "way_out"),
    [(name, way_out) for name in awkward.NAMES for way_out in SHORT_WAYS.get(name, WAYS)],
)
def test_every_statement_is_true_of_the_source(
    name, way_out, request, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    way = Way(name, request)
    statements = list(way_out(way))
    assert {each.row for each in statements if each.rule} == set(range(awkward.EXPLAINED))
    assert any(each.change for each in statements)
    with_thumbs = {each.row for each in statements if each.thumb}
    assert len(with_thumbs) == (0 if way_out is pickled_audit else awkward.EXPLAINED)  # no data
    check(name, way, statements)


#: The models whose score is no sum of leaves.
NO_SUMS = ["vote-2", "stack-2"]


@pytest.mark.parametrize("name", NO_SUMS)
def test_other_scores_have_no_interactions(name):
    with pytest.raises(wp.UnsupportedModel, match=r"ingClassifier.*explain each of its members"):
        explainer_of(name).interactions(awkward.case(name).rows)


def of_matrices(table, names):
    """The scores that a table of interactions adds up to."""
    assert table["feature"].tolist() == names * (len(table) // len(names))
    matrices = table[names].to_numpy().reshape(-1, len(names), len(names))
    np.testing.assert_array_equal(matrices, matrices.transpose(0, 2, 1))
    lines = pd.DataFrame(matrices.sum(axis=2), columns=names)
    return of_values(lines.assign(base_value=table["base_value"].to_numpy()[:: len(names)]), names)


def interactions_in_python(way):
    found = pickle.loads(pickle.dumps(way.explainer.interactions(way.rows)))
    without_secrets(repr(found) + found._repr_html_())
    base = found.base_values.repeat(len(way.features), axis=-1).ravel()
    return of_matrices(found.to_frame().assign(base_value=base).reset_index(), way.features)


def interactions_on_dask(way):
    client = way.request.getfixturevalue("client")
    batch = Batch(way.explainer, way.rows, chunk_rows=5, client=client)
    return of_matrices(batch.interactions(reference=wp.Background()).frame, way.features)


def interactions_of_a_resumed_run(way):
    batch = Batch(way.explainer, way.rows, chunk_rows=10, resume=True)
    stop_and_resume(lambda: batch.interactions("pairs.parquet"))
    return of_matrices(pd.read_parquet("pairs.parquet"), way.features)


def interactions_of_a_command(way):
    way.command("interactions --out pairs.parquet", way.write_rows("csv"))
    return of_matrices(pd.read_parquet("pairs.parquet"), way.features)


@pytest.mark.parametrize(
    ("name", "way_out"),
    [
        *((name, interactions_in_python) for name in awkward.NAMES if name not in NO_SUMS),
        *product(
            ["lightgbm-3", "linear-0", "offset-xgboost"],
            [interactions_on_dask, interactions_of_a_resumed_run, interactions_of_a_command],
        ),
    ],
)
def test_all_interactions_add_up_to_the_source(
    name, way_out, request, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    way = Way(name, request)
    statements = list(way_out(way))
    assert len(statements) == awkward.EXPLAINED
    check(name, way, statements)


def of_options(table):
    if isinstance(table, str):
        table = pd.read_csv(io.BytesIO(without_secrets(Path(table).read_bytes())), dtype=str)
    assert set(map(int, table["row"])) == set(range(awkward.EXPLAINED))
    for line in table.to_dict("records"):
        assert line["status"] == ("none" if pd.isna(line["change"]) else "found")
        change = None if pd.isna(line["change"]) else line["change"]
        yield Statement(int(line["row"]), str(line["prediction"]), change=change)


def options_in_python(way):
    for at in range(0, awkward.EXPLAINED, 2):
        options = way.explainer.recourse(way.rows.iloc[at], count=2)
        without_secrets(json.dumps([each.to_dict() for each in options], allow_nan=False))
        assert repr(pickle.loads(pickle.dumps(options))) == repr(options)
        for option in options:
            assert "-> missing" not in option.text
            assert "-> None" not in option.text
            [prediction] = printed.predictions(way.case.source, option.example)
            assert printed.is_printed_as(prediction, str(option.prediction))
            yield Statement(at, change=str(option))


def options_on_dask(way):
    batch = Batch(
        way.explainer, way.rows, chunk_rows=5, client=way.request.getfixturevalue("client")
    )
    return of_options(batch.recourse(count=2).frame)


def options_of_commands(way):
    rows = way.write_rows("csv")
    way.command("recourse --count 2 --out options.csv", rows)
    yield from of_options("options.csv")
    for change in re.findall(
        r"^Option \d +(.* it to .*)", way.command("recourse --row 2", rows), re.M
    ):
        yield Statement(2, change=change)


@pytest.mark.parametrize(
    ("name", "way_out"),
    [
        *((name, options_in_python) for name in awkward.NAMES),
        *product(
            ["lightgbm-3", "linear-0", "nulls-xgboost", "offset-xgboost"],
            [options_on_dask, options_of_commands],
        ),
    ],
)
def test_every_option_is_true_of_the_source(name, way_out, request, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    way = Way(name, request)
    statements = list(way_out(way))
    assert any(each.change for each in statements)
    check(name, way, statements)


GROUPS = {"=Place, and grade": ["Städte", "grade"], "Money": ["cents", "loans"]}


class Letter(NamedTuple):
    """The codes that were given or audited for the row at a position, and their strength."""

    row: int
    prediction: str
    codes: list[str]
    strength: float


class NamedWay(Way):
    """A way whose explainer and commands have `GROUPS`, and a name for each class."""

    def __init__(self, name, request):
        super().__init__(name, request)
        self.explainer, self.names = named_explainer_of(name), named_explainer_of(name).class_names

    def command(self, words, rows):
        Path("groups.json").write_text(json.dumps(GROUPS))
        names = [f"--class-names={label}={name}" for label, name in self.names.items()]
        return super().command(words, rows, "--groups=groups.json", *names)

    def unnamed(self, text):
        """A text that names classes, as it would be with their labels."""
        if not self.names or text is None:
            return text
        labels = {name: str(label) for label, name in self.names.items()}
        text, count = re.subn(rf"\b({'|'.join(labels)})\b", lambda name: labels[name[0]], text)
        assert count == 1 + (" it to " in text), text
        return text


@cache
def named_explainer_of(name):
    case, model = awkward.case(name), explainer_of(name).model
    names = dict(zip(model.classes or (), ["low", "high", "höchste"], strict=False))
    return wp.Explainer(model, case.X, tolerance=case.tolerance, class_names=names, n_jobs=1)


def of_letters(table):
    """From a table of codes, or of an audit's findings."""
    if isinstance(table, str):
        table = pd.read_csv(io.BytesIO(without_secrets(Path(table).read_bytes())), dtype=str)
    assert len(table) == awkward.EXPLAINED
    for line in table.to_dict("records"):
        cells = (line[key] for key in line if re.fullmatch(r"code_\d|cited", key))
        codes = [c for cell in filter(pd.notna, cells) for c in cell.lstrip("'").split("; ") if c]
        yield Letter(int(line["row"]), str(line["prediction"]), codes, float(line["strength"]))


def of_named_reasons(way, table):
    for each in of_table(table):
        yield each._replace(
            **{n: way.unnamed(getattr(each, n)) for n in ("rule", "change", "thumb")}
        )


def letters_of_python_calls(way):
    explainer, rows = way.explainer, way.rows
    frame = explainer.reason_codes(rows, top=2, groups=GROUPS)
    without_secrets(pickle.dumps(frame))
    audit = explainer.audit(rows, codes=frame, top=2, groups=GROUPS)
    yield from of_letters(audit.table().reset_index(names="row"))
    for letter in of_letters(frame.reset_index(names="row")):
        strength = explainer.strength(rows.iloc[[letter.row]], letter.codes, groups=GROUPS)
        yield from (letter, letter._replace(strength=float(strength)))


def letters_of_a_batch(way, **options):
    batch = Batch(way.explainer, way.rows, chunk_rows=5, **options)
    batch.reason_codes("codes.parquet", top=2, groups=GROUPS)
    yield from of_letters(pd.read_parquet("codes.parquet"))
    batch.audit("findings.csv", codes="codes.parquet", groups=GROUPS)
    yield from of_letters("findings.csv")
    yield from of_named_reasons(way, batch.why(groups=GROUPS).frame)


def letters_of_dask(way):
    return letters_of_a_batch(way, client=way.request.getfixturevalue("client"))


def letters_of_a_resumed_run(way):
    batch = Batch(way.explainer, way.rows, chunk_rows=10, resume=True)
    stop_and_resume(lambda: batch.reason_codes("codes.csv", top=2, groups=GROUPS))
    stop_and_resume(lambda: batch.audit("findings.csv", codes="codes.csv", groups=GROUPS))
    return [*of_letters("codes.csv"), *of_letters("findings.csv")]


def letters_of_commands(way):
    rows = way.write_rows("csv")
    way.command("codes --top 2 --out codes.csv", rows)
    yield from of_letters("codes.csv")
    way.command("audit --codes codes.csv --out findings.csv --report report.html", rows)
    yield from of_letters("findings.csv")
    for each in of_report():
        yield Statement(each.row, *map(way.unnamed, (each.prediction, each.rule, each.change)))
    one = json.loads(way.command("codes --row 2 --json", rows))
    yield Letter(2, str(one["prediction"]), [e["code"] for e in one["codes"]], one["strength"])
    way.command("why --out reasons.csv", rows)
    yield from of_named_reasons(way, "reasons.csv")


#: The Python calls are tried on every model. The other ways only carry their results.
LETTER_WAYS = [(name, letters_of_python_calls) for name in awkward.NAMES] + [
    (name, way_out)
    for name in ("xgboost-3", "lightgbm-0", "imputed-xgboost", "scorecard-2", "offset-xgboost")
    for way_out in (
        letters_of_a_batch,
        letters_of_dask,
        letters_of_a_resumed_run,
        letters_of_commands,
    )
]


def check_letter(case, rows, letter):
    """Its strength is a count with the source's own `predict`."""
    (own,) = printed.predictions(case.source, rows.iloc[[letter.row]])
    assert printed.is_printed_as(own, letter.prediction)
    assert not {member for members in GROUPS.values() for member in members} & set(letter.codes)
    mixed = case.X.copy()
    fixed = [*letter.codes, *filter(None, [case.offset])]
    for column in (member for code in fixed for member in GROUPS.get(code, [code])):
        mixed[column] = rows[column].iloc[[letter.row] * len(mixed)].set_axis(mixed.index)
    others = np.array(printed.predictions(case.source, mixed))
    agree = others == own if case.tolerance is None else abs(others - own) <= case.tolerance
    assert letter.strength == pytest.approx(agree.mean(), abs=1e-12)


@pytest.mark.parametrize(("name", "way_out"), LETTER_WAYS)
def test_every_letter_is_true_of_the_source(name, way_out, request, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    way = NamedWay(name, request)
    results = list(way_out(way))
    letters = [each for each in results if isinstance(each, Letter)]
    assert len({code for each in letters for code in each.codes}) > 1
    for each in letters:
        key = (
            name,
            repr(way.rows.iloc[each.row].values),
            repr(each._replace(codes=sorted(each.codes))),
        )
        if key not in checked:
            check_letter(way.case, way.rows, each)
            checked.add(key)
    check(name, way, [each for each in results if isinstance(each, Statement)])


def fitted_values_in_python(way, **options):
    batch = Batch(way.explainer, way.rows, chunk_rows=5, **options)
    return batch.attribute(reference=wp.Causal(way.features[0], ...), samples=1).frame


def fitted_values_on_dask(way):
    found = fitted_values_in_python(way, client=way.request.getfixturevalue("client"))
    pd.testing.assert_frame_equal(found, fitted_values_in_python(way))
    return found


def fitted_values_of_the_command(way):
    options = "--reference conditional --samples 1 --out values.parquet"
    way.command(f"attribute {options}", way.write_rows("csv"))
    return pd.read_parquet("values.parquet")


FITTED_WAYS = [(name, fitted_values_in_python) for name in awkward.NAMES] + [
    (name, way_out)
    for name in ("imputed-xgboost", "linear-0")
    for way_out in (fitted_values_on_dask, fitted_values_of_the_command)
]


@pytest.mark.parametrize(("name", "way_out"), FITTED_WAYS)
def test_values_under_a_fitted_reference_add_up(name, way_out, request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    way = Way(name, request)
    check(name, way, of_values(way_out(way), way.features))


@pytest.mark.parametrize("name", awkward.NAMES)
def test_every_counterexample_is_true_of_the_source(name):
    case = awkward.case(name)
    model, rows = explainer_of(name).model, case.X[:16]
    options = {"tolerance": case.tolerance, "offset": case.offset, "n_jobs": 1}
    explainer = wp.Explainer(
        case.estimator if case.offset else model, rows, domain="data", **options
    )
    varied = [each for each in model.feature_names if each not in ("ratio", "income")]
    own = np.ravel(case.source.predict(rows[:1]))[0]
    pair, single = explainer.check_ignores(varied), explainer.check_rule({}, own)
    for found in pair, single:
        without_secrets(json.dumps(found.to_dict(), allow_nan=False) + repr(found))
        assert found.predictions == pytest.approx(
            tuple(np.ravel(case.source.predict(found.example)))
        )
    is_finite = ~rows.isin([np.inf, -np.inf]).any(axis=1)  # infinity is in no domain
    assert pair.in_data == explainer.flips(rows[is_finite], varied).sum()
    assert explainer.check_agrees(explainer)
