"""Text."""

from meshmart.mysql_dialect.table import Family, Form
from meshmart.mysql_dialect.types import INTEGER

strings = Family("strings", "Text")

strings.add("LENGTH, OCTET_LENGTH", "text", Form(INTEGER, "strlen(@0)", "octet_length(@0)"), "LENGTH(s)", "LENGTH(i)")
