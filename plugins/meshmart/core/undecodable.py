"""Carries bytes that are no text, such as a lone surrogate, from a source's reader to the quarantine."""

MARK = "\ufdd0"
"""Unicode keeps this code point for a program's inner use, so that no real text starts with it."""


def utf8_or_marked(data: bytes) -> str:
    try:
        return data.decode()
    except UnicodeDecodeError:
        return MARK + data.decode(errors="backslashreplace")
