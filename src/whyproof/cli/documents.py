"""Options in JSON and claims in TOML, read within limits that keep every later step safe."""

import json
import re
import sys
import tomllib
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from whyproof.datafiles.delimited import encoding_of, open_text
from whyproof.datafiles.matched_file import naming
from whyproof.errors import WhyproofError, listing, repeated

#: The sizes of files, in characters. TOML is parsed in Python, which is far slower.
LARGEST_JSON, LARGEST_TOML = 64_000_000, 1_000_000
#: The parser's work on a dotted key of TOML grows with the square of its length.
LONGEST_TOML_LINE = 10_000
#: How many lists and objects may lie within each other. No option needs more than six.
DEEPEST = 16

#: A string of JSON, and the colon that makes it a key.
_JSON_TEXT = re.compile(r'("(?:[^"\\]|\\.)*")(\s*:)?')
_LINE_END = re.compile(r"\r\n?|\n")
_SURROGATE = re.compile("[\ud800-\udfff]")


def is_file(spec: str) -> bool:
    """Whether an option's value names a JSON file."""
    return spec.lower().endswith(".json") and not spec.lstrip().startswith("{")


def json_object(option: str, spec: str) -> dict[str, Any] | None:
    """The JSON object that `spec` is, or is the file of; `None` for a short form."""
    text, where = spec, option
    if is_file(spec):
        text, where = _file_text(Path(spec), LARGEST_JSON), f"{option} {spec}"
    elif not spec.lstrip().startswith("{"):
        return None
    parse = partial(json.loads, object_pairs_hook=partial(unique, where))
    document = _parsed(where, "JSON", parse, text)
    if not isinstance(document, dict):
        raise WhyproofError(f'{where} must hold a JSON object, as in {{"name": ...}}.')
    return document


def toml_table(path: Path) -> dict[str, Any]:
    """What a TOML file holds."""
    text = _file_text(path, LARGEST_TOML)
    for number, line in enumerate(text.split("\n"), start=1):
        if len(line) > LONGEST_TOML_LINE:
            raise WhyproofError(
                f"{path}, line {number}, has over {LONGEST_TOML_LINE:,} characters; break it up."
            )
    return _parsed(str(path), "TOML", tomllib.loads, text)


def place_of_key(key: str, specs: Sequence[str]) -> str:
    """The JSON file and the line that hold a key, for a message. Empty if it was typed."""
    for spec in filter(is_file, specs):
        text = _file_text(Path(spec), LARGEST_JSON)
        for found in _JSON_TEXT.finditer(text):
            if found[2] and json.loads(found[1]) == key:
                return f" {spec}, line {len(_LINE_END.findall(text, 0, found.start())) + 1}"
    return ""


def unique(where: str, pairs: Sequence[tuple[Any, Any]]) -> dict[Any, Any]:
    """The pairs as a dict, in which no key may replace another."""
    if twice := repeated(name for name, _ in pairs):
        raise WhyproofError(f"{where} names {listing(twice)} more than once; keep one.")
    return dict(pairs)


def _file_text(path: Path, most: int) -> str:
    with naming(path), open_text(path, encoding_of(path)) as file:
        text = file.read(most + 1)
    if len(text) > most:
        raise WhyproofError(f"{path} has over {most:,} characters; shorten it.")
    return text


def _parsed(where: str, language: str, parse: Callable[[str], Any], text: str) -> Any:
    too_deep = WhyproofError(f"{where} is nested over {DEEPEST} deep; flatten it.")
    too_large = WhyproofError(f"{where} holds a number that is too large for a float; correct it.")
    try:
        document = parse(text)
    except WhyproofError:
        raise
    except (json.JSONDecodeError, tomllib.TOMLDecodeError) as error:
        raise WhyproofError(f"{where} is not valid {language} ({error}); correct it.") from None
    except RecursionError:
        raise too_deep from None
    except ValueError:  # Python refuses to read a whole number of thousands of digits
        raise too_large from None
    level = [document]
    for _ in range(DEEPEST + 1):
        if any(isinstance(each, int) and abs(each) > sys.float_info.max for each in level):
            raise too_large
        if any(isinstance(each, str) and _SURROGATE.search(each) for each in level):
            raise WhyproofError(f"{where} holds half of a character, such as \\ud800; retype it.")
        level = [inner for each in level for inner in _contents(each)]
    if level:
        raise too_deep
    return document


def _contents(value: Any) -> Sequence[Any]:
    if isinstance(value, dict):
        return [*value, *value.values()]
    return value if isinstance(value, list) else ()
