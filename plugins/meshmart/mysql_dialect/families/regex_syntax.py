"""Writes MySQL's regular expressions so that ICU, PCRE, RE2 and Java read them alike."""


def escaped(text: str) -> str:
    return "".join(one if one.isascii() and one.isalnum() else rf"\x{{{ord(one):x}}}" for one in text)
