"""Bytes to text."""

import codecs

from scmsim.errors import ScmsimError

NAME_THE_ENCODING = "Name its encoding with encoding= (--encoding), as in 'cp1250' or 'shift_jis'"
_USUAL = ["utf-8", "cp1252"]


def require_encoding(encoding: str) -> None:
    try:
        "a".encode(encoding)
    except (LookupError, TypeError, ValueError):
        raise ScmsimError(
            f"encoding= (--encoding) is a name such as 'utf-8' or 'cp1250', not {encoding!r}."
        ) from None


def decoded(content: bytes, encoding: str | None) -> str:
    if content in (b"", codecs.BOM_UTF8):
        return ""
    if encoding is not None:
        return content.decode(encoding).removeprefix("\ufeff")
    from bs4 import UnicodeDammit

    found = UnicodeDammit(content, user_encodings=_USUAL)
    # Past these, bs4 guesses with whatever detector is installed, and then replaces characters.
    marked = found.detector.sniffed_encoding
    trusted = [marked] if marked else _USUAL
    if found.original_encoding not in trusted or found.contains_replacement_characters:
        raise ScmsimError(
            f"It is not text in {' or '.join(trusted)}. {NAME_THE_ENCODING}, or save it as CSV "
            "(UTF-8), .xlsx or .parquet."
        )
    return found.unicode_markup or ""
