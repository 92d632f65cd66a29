"""Results as tables for a notebook. This is the one place where their text becomes HTML.

A result is shown as sections, and each is labelled with what its content rests on. The style takes
its colours from the text around it, so it suits light and dark themes.
"""

from collections.abc import Mapping, Sequence
from html import escape
from typing import Any, Literal, NamedTuple

import pandas as pd

from whyproof.present.text import cell_text, is_number_text, printable

#: A longer table, a longer list in one cell and a longer text are shortened, and say so.
MOST_LINES, MOST_ITEMS, MOST_CHARACTERS = 40, 20, 1000

Basis = Literal["proved", "refuted", "undecided", "computed", "estimated", "measured", "given"]

#: Jupyter's own rule, which sets every cell right, would win over a plain `text-align`.
_STYLE = """
.whyproof-result { max-width: 60em; line-height: 1.4; overflow-wrap: break-word; }
.whyproof-result > * { margin: 0.6em 0; padding-left: 0.7em; border-left: 3px solid #8888; }
.whyproof-result > .proved { border-color: #2b8fd0; }
.whyproof-result > .refuted { border-color: #d55e00; }
.whyproof-result > :is(.measured, .estimated) { border-left: 3px dashed #d99500; }
.whyproof-result > .undecided { border-left-style: dotted; }
.whyproof-result :is(section, details) { overflow-x: auto; }
.whyproof-result :is(section, details) p { margin: 0.25em 0; padding: 0; }
.whyproof-result .basis { margin-right: 0.4em; font-size: 0.8em; text-transform: uppercase; }
.whyproof-result summary { cursor: pointer; }
.whyproof-result :is(section, details) table { margin: 0.3em 0; border-collapse: collapse;
  table-layout: auto; color: inherit; font-size: 0.95em; }
.whyproof-result table tr :is(th, td) { padding: 0.2em 0.6em; border-bottom: 1px solid #8884;
  text-align: left !important; vertical-align: top; white-space: pre-wrap; }
.whyproof-result table tr .number { text-align: right !important;
  font-variant-numeric: tabular-nums; }
"""


class Table(NamedTuple):
    """Lines of values under a `header`, which may be empty. A list in a cell is a line for each."""

    header: Sequence[Any]
    lines: Sequence[Sequence[Any]]

    @classmethod
    def of(cls, frame: pd.DataFrame, index: bool = False) -> "Table":
        """The lines of a frame."""
        frame = (
            frame.reset_index(names=frame.index.name or "", allow_duplicates=True)
            if index
            else frame
        )
        return cls(list(frame.columns), list(frame.itertuples(index=False, name=None)))


class Section(NamedTuple):
    """A part of a result. All of it rests on one `basis`. A `folded` one opens at a click."""

    basis: Basis
    title: str
    table: Table | None = None
    notes: Sequence[str] = ()
    folded: bool = False


def domain_section(domain: Mapping[str, str]) -> Section:
    """The values that a proof ranges over, folded away."""
    names: dict[str, list[str]] = {}
    for name, words in domain.items():
        names.setdefault(words, []).append(name)
    lines = [(each if len(names) > 1 else "all", words) for words, each in names.items()]
    return Section(
        "given", "The domain of the proofs", Table(["Features", "Values"], lines), (), True
    )


def notebook_html(*sections: Section | None) -> str:
    """The sections that there are, one below the other."""
    body = "".join(_section(each) for each in sections if each is not None)
    # The last two classes keep a notebook from reading text between dollar signs as a formula.
    classes = "whyproof-result tex2jax_ignore mathjax_ignore"
    return f'<div class="{classes}"><style>{_STYLE}</style>{body}</div>'


def _section(section: Section) -> str:
    outer, inner = ("details", "summary") if section.folded else ("section", "p")
    title = (
        f'<{inner}><strong class="basis">{section.basis}</strong> {_text(section.title)}</{inner}>'
    )
    table = _table(section.table) if section.table and section.table.lines else ""
    notes = "".join(f"<p>{_text(note)}</p>" for note in section.notes if note)
    return f'<{outer} class="{section.basis}">{title}{table}{notes}</{outer}>'


def _table(table: Table) -> str:
    """A long table loses lines before its last, which may be a rule's outcome."""
    left_out = max(len(table.lines) - MOST_LINES, 0)
    shown = [*table.lines[: len(table.lines) - left_out - 1], table.lines[-1]]
    cells = [[_cell(value) for value in line] for line in shown]
    kinds = [' class="number"' * all(map(is_number_text, c)) for c in zip(*cells, strict=True)]

    def line(tag: str, texts: Sequence[str]) -> str:
        pairs = zip(kinds, texts, strict=True)
        return f"<tr>{''.join(f'<{tag}{kind}>{text}</{tag}>' for kind, text in pairs)}</tr>"

    lines = [line("td", texts) for texts in cells]
    if left_out:
        lines.insert(-1, f'<tr><td colspan="{len(kinds)}">{_more(left_out, "lines")}</td></tr>')
    head = f"<thead>{line('th', [*map(_text, table.header)])}</thead>" if table.header else ""
    return f"<table>{head}<tbody>{''.join(lines)}</tbody></table>"


def _cell(value: Any) -> str:
    if not isinstance(value, list):
        return _text(value if isinstance(value, str) else cell_text(value))
    more = [_more(len(value) - MOST_ITEMS, "items")] * (len(value) > MOST_ITEMS)
    return "<br>".join([*map(_cell, value[:MOST_ITEMS]), *more])


def _text(value: Any) -> str:
    text = printable(value)
    left_out = len(text) - MOST_CHARACTERS
    return escape(text[:MOST_CHARACTERS]) + _more(left_out, "characters") * (left_out > 0)


def _more(count: int, what: str) -> str:
    return f"<i>… {count:,} more {what} not shown</i>"
