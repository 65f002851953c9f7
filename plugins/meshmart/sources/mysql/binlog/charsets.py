"""Text in the log is in its column's character set, while a query gets it converted by the server."""

import codecs
from collections.abc import Callable

from meshmart.core.undecodable import utf8_or_marked

_MULTI_BYTE = {
    "big5": "big5",
    "cp932": "cp932",
    "euckr": "cp949",
    "gb18030": "gb18030",
    "gb2312": "gb2312",
    "gbk": "gbk",
    "sjis": "shift_jis",
    "ucs2": "utf-16-be",
    "ujis": "euc_jp",
    "utf16": "utf-16-be",
    "utf16le": "utf-16-le",
    "utf32": "utf-32-be",
}
_SINGLE_BYTE = {
    **{name: name for name in ("ascii", "latin2", "latin5")},
    **{f"cp{page}": f"cp{page}" for page in (850, 852, 866, 1250, 1251, 1256, 1257)},
    "greek": "iso8859-7",
    "hebrew": "iso8859-8",
    "koi8r": "koi8-r",
    "koi8u": "koi8-u",
    "latin1": "cp1252",
    "latin7": "iso8859-13",
    "macce": "mac-latin2",
    "macroman": "mac-roman",
    "tis620": "tis-620",
}
# Where the server's tables differ from the standard ones.
_DEVIATIONS = {
    "latin1": {byte: chr(byte) for byte in b"\x81\x8d\x8f\x90\x9d"},
    "cp866": {0xFC: "\u207f", 0xFD: "\u00b2"},
    "cp1256": dict.fromkeys(b"\x8a\x8f\x98\x9a\x9f\xaa\xc0\xff", "?"),
    "greek": {0xA1: "\u02bd", 0xA2: "\u02bc", **dict.fromkeys(b"\xa4\xa5\xaa", "?")},
    "hebrew": {0xAF: "\u203e"},
    "koi8u": {0x95: "\u2022"},
    "tis620": dict.fromkeys(b"\xa0\xdb\xdc\xdd\xde\xfc\xfd\xfe\xff", "\ufffd"),
}


def text_decoder(charset: str) -> Callable[[bytes], str]:
    if charset.startswith("utf8"):
        return utf8_or_marked
    if codec := _MULTI_BYTE.get(charset):
        return lambda data: data.decode(codec)
    if charset not in _SINGLE_BYTE:
        raise ValueError(f"the character set {charset} is not supported")
    deviations = _DEVIATIONS.get(charset, {})
    table = "".join(deviations.get(n) or bytes([n]).decode(_SINGLE_BYTE[charset], "ignore") or "?" for n in range(256))
    return lambda data: codecs.charmap_decode(data, "strict", table)[0]
