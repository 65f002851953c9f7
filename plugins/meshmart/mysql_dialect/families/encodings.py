"""Numbers and bytes written as text, and digests."""

from meshmart.mysql_dialect.families.strings import off_mysql
from meshmart.mysql_dialect.table import Call, Family, Form, RefusalError, quoted
from meshmart.mysql_dialect.types import BOOLEAN, INTEGER, TEXT

encodings = Family("encodings", "Formats and digests")

_CRC_POLYNOMIAL = 0xEDB88320

encodings.add("MD5", "text", Form(TEXT), "MD5(s)", "MD5(i)")
encodings.add("SHA1, SHA", "text", off_mysql(TEXT, "sha1(@0)"), "SHA1(s)", "SHA(x)")
encodings.add("BIN", "integer", off_mysql(TEXT, "bin(CAST(@0 AS BIGINT))"), "BIN(i)")
encodings.add(
    "ASCII",
    "text",
    Form(
        INTEGER,
        "CAST('0x0' || left(hex(left(@0, 1)), 2) AS INT)",
        "CAST(conv(concat('0', left(hex(left(@0, 1)), 2)), 16, 10) AS INT)",
    ),
    "ASCII(s)",
)
encodings.add(
    "ORD",
    "text",
    Form(
        INTEGER,
        "CAST('0x0' || hex(left(@0, 1)) AS BIGINT)",
        "CAST(conv(concat('0', hex(left(@0, 1))), 16, 10) AS BIGINT)",
    ),
    "ORD(t)",
)
encodings.add(
    "TO_BASE64",
    "text",
    Form(
        TEXT,
        r"rtrim(regexp_replace(base64(encode(@0)), '(.{76})', '\1' || chr(10), 'g'), chr(10))",
        "replace(base64(@0), chr(13), '')",
    ),
    "TO_BASE64(s)",
    "TO_BASE64(REPEAT(t, 57))",
)
encodings.add(
    "CRC32",
    "text",
    Form(
        INTEGER,
        "CASE WHEN @0 = '' THEN 0 ELSE xor(4294967295, list_reduce(flatten(list_transform("
        "regexp_extract_all(hex(@0), '..'), lambda _b: [CAST('0x' || _b AS BIGINT), 0, 0, 0, 0, 0, 0, 0])), "
        f"lambda _sum, _b: xor(xor(_sum, _b) >> 1, (xor(_sum, _b) & 1) * {_CRC_POLYNOMIAL}), 4294967295)) END",
    ),
    "CRC32(s)",
    "CRC32(i)",
)
encodings.add(
    "QUOTE",
    "text",
    r"COALESCE(CONCAT('''', REPLACE(REPLACE(REPLACE(REPLACE(@0, '\\', '\\\\'), '''', '\\'''), "
    r"CHAR(0), '\\0'), CHAR(26), '\\Z'), ''''), 'NULL')",
    "QUOTE(s)",
)


@encodings.rule("HEX", "text|integer|decimal", "HEX(s)", "HEX(i)", "HEX(b)", "HEX(x)")
def _hex(call: Call) -> Form | str:
    kind = call.types[0].kind
    if kind == "decimal":
        return "HEX(@0:integer)"
    return off_mysql(TEXT, "hex(@0)" if kind == "text" else "hex(CAST(@0 AS BIGINT))")


@encodings.rule("SHA2", "text, integer!", "SHA2(s, 256)", "SHA2(s, 0)", note="Of 256 bits.")
def _sha2(call: Call) -> Form:
    if call.constant(1) not in (0, 256):
        raise RefusalError("DuckDB has only one length. Write SHA2(text, 256).")
    return Form(TEXT, "sha256(@0)", "sha2(@0, 256)")


@encodings.rule(
    "CHAR, CHAR USING",
    "integer!...",
    "CONCAT(s, CHAR(13, 10 USING utf8mb4))",
    "REPLACE(s, CHAR(10), ' ')",
    "CHAR(65 USING utf8mb4)",
    note="Of ASCII codes. It gives text, as with USING utf8mb4.",
    written="CHAR(@*)",
)
def _char(call: Call) -> Form:
    codes = [call.constant(at) for at in range(len(call.arguments))]
    if not all(code in range(128) for code in codes):
        raise RefusalError("Write the character itself, in quotes.")
    return off_mysql(TEXT, f"concat({', '.join(f'chr({code})' for code in codes)})", quoted("".join(map(chr, codes))))


encodings.add(
    "MESHMART_IS_NEGATIVE", "double", Form(BOOLEAN, "signbit(@0)", "CAST(@0 AS STRING) LIKE '-%'", "ATAN2(@0, -1) < 0")
)


@encodings.rule("MESHMART_GROUPED", "decimal")
def _grouped(call: Call) -> Form:
    """Of a number that is not negative."""
    scale = call.types[0].scale
    fraction = f" || right(CAST(@0 AS VARCHAR), {scale + 1})" * (scale > 0)
    duckdb = f"format('{{:,}}', CAST(trunc(@0) AS HUGEINT)){fraction}"
    return Form(TEXT, duckdb, f"format_number(@0, {scale})", f"FORMAT(@0, {scale})")


@encodings.rule(
    "FORMAT",
    "number, integer!, text!?",
    "FORMAT(x, 2)",
    "FORMAT(x, 0)",
    "FORMAT(-y, 2)",
    "FORMAT(i * 1000, 1)",
    "FORMAT(f, 2)",
    "FORMAT(f - 0.6, 0)",
    "FORMAT(x / 7, 6)",
    "FORMAT(i / 7, 6)",
    "FORMAT(-f, 1)",
    "FORMAT(digits, 1)",
    "FORMAT(x, 1, 'de_DE')",
    "FORMAT(12345678901234567.895, 2)",
    note="The locales are en_US, en_GB and de_DE.",
)
def _format(call: Call) -> str:
    places, locale = min(max(call.constant(1), 0), 30), call.constant(2) or "en_US"
    if locale not in ("en_US", "en_GB", "de_DE"):
        raise RefusalError("Leave the locale out, and REPLACE the commas and the point.")
    is_double = call.types[0].kind == "double"
    rounded = f"CAST({f'ROUND(@0, {places})' if is_double else '@0'} AS DECIMAL(38, {places}))"
    # A double keeps its sign, even if it is zero.
    is_negative = "MESHMART_IS_NEGATIVE(@0)" if is_double else f"{rounded} < 0"
    text = f"CONCAT(IF({is_negative}, '-', ''), MESHMART_GROUPED(ABS({rounded})))"
    return f"REPLACE(REPLACE(REPLACE({text}, ',', ' '), '.', ','), ' ', '.')" if locale == "de_DE" else text


encodings.refuse(
    "UNHEX, FROM_BASE64, COMPRESS, UNCOMPRESS, AES_ENCRYPT, AES_DECRYPT, WEIGHT_STRING, UUID_TO_BIN, BIN_TO_UUID",
    "A warehouse holds no bytes. Keep the text, or compare with HEX, TO_BASE64 or SHA2 of the other side.",
)
encodings.refuse("OCT, CONV", "Write HEX or BIN, or CRC32(key) % 10 to spread keys over buckets.")
encodings.refuse("CHARSET, COLLATION, COERCIBILITY", "Leave it out: all text is UTF-8 and compares exactly.")
