"""Users' text, made safe to show."""

import unicodedata

#: Control characters, line separators and lone surrogates.
_UNPRINTABLE = {"Cc", "Zl", "Zp", "Cs"}
_DIRECTION_OVERRIDES = set("\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069")


def printable(value: object) -> str:
    """The value as one line in which characters that would steer a terminal are escaped."""
    text = str(value)
    if text.isprintable():
        return text
    return "".join(ascii(char)[1:-1] if _steers(char) else char for char in text)


def _steers(char: str) -> bool:
    return unicodedata.category(char) in _UNPRINTABLE or char in _DIRECTION_OVERRIDES
