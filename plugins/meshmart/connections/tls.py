"""Turns the TLS options of a MySQL URL into the driver's. An option that would have no effect is refused.

PyMySQL's own reading of them is not safe to pass on: beside `ssl_verify_cert` it forgets the CA, and it takes the
text `false` for true.
"""

import re
import ssl
from collections.abc import Mapping, Sequence
from typing import Any
from urllib.parse import parse_qsl

from pymysql.constants import CR

from meshmart.core.suggestions import suggestion

_MODES = ("disabled", "preferred", "required", "verify_ca", "verify_identity")
_VALUES = ("ssl_mode", "ssl_ca", "ssl_capath", "ssl_cert", "ssl_key", "ssl_key_password", "ssl_cipher")
# PyMySQL's and SQLAlchemy's switches, with the mode that each asks for when it is on and when it is off.
_SWITCHES = {
    "ssl_disabled": ("disabled", None),
    "ssl_verify_cert": (None, None),
    "ssl_verify_identity": ("verify_identity", "verify_ca"),
    "ssl_check_hostname": ("verify_identity", "verify_ca"),
}
_TRUTH = {"true": True, "1": True, "yes": True, "on": True, "false": False, "0": False, "no": False, "off": False}


def is_tls_option(name: str) -> bool:
    return bool(re.search("ssl|tls", name, re.IGNORECASE))


def empty_options(location: str) -> list[tuple[str, str]]:
    """SQLAlchemy drops these, so that `ssl_ca=$UNSET` would connect without verifying anything."""
    query = location.split("@", 1)[-1].partition("?")[2]
    return [(name, "") for name, value in parse_qsl(query, keep_blank_values=True) if is_tls_option(name) and not value]


def driver_arguments(query: Mapping[str, str | Sequence[str]]) -> dict[str, Any]:
    """Raises ValueError for options that are unknown, that contradict each other, or whose files cannot be used."""
    options = _options(query)
    mode = _mode(options)
    if mode == "disabled":
        return {"ssl_disabled": True}
    return {} if mode == "preferred" else {"ssl": _context(mode, options)}


def refusal(error: BaseException, query: Mapping[str, str | Sequence[str]]) -> str | None:
    """Why a handshake failed, if trying again cannot help. The driver reports these as a server that is away."""
    cause = error.__context__
    if isinstance(cause, ssl.SSLCertVerificationError):
        return (
            f"its TLS certificate was refused: {cause.verify_message.rstrip('.')}. "
            "Give the CA that signed it as ssl_ca, and use a host name that the certificate lists."
        )
    if type(cause) is ssl.SSLError:
        return f"the TLS handshake failed ({cause.reason}). Check ssl_cert, ssl_key and ssl_cipher."
    # In TLS 1.3 the server judges our certificate after the handshake, and may hang up before its reason is read.
    if error.args[0] == CR.CR_SERVER_GONE_ERROR and "ssl_cert" in _options(query):
        return "the server hung up on seeing the client certificate. Check ssl_cert, and that the server trusts its CA."
    return None


def _options(query: Mapping[str, str | Sequence[str]]) -> dict[str, str]:
    options: dict[str, str] = {}
    for given in filter(is_tls_option, query):
        name, value = given.lower().replace("-", "_"), query[given]
        if name not in (*_VALUES, *_SWITCHES):
            hint = "Write ssl_mode=required, or ssl_ca=FILE." if name in ("ssl", "tls") else suggestion(name, _VALUES)
            raise ValueError(f"{given} is not a TLS option. {hint}")
        if name in options or not isinstance(value, str):
            raise ValueError(f"{name} is given twice. Remove one.")
        if not value:
            raise ValueError(f"{name} is empty. Give it a value, or remove it.")
        if name in _SWITCHES and value.lower() not in _TRUTH:
            raise ValueError(f"{name} must be true or false.")
        options[name] = value
    return options


def _mode(options: Mapping[str, str]) -> str:
    switches = {name: _TRUTH[options[name].lower()] for name in _SWITCHES if name in options}
    asked = {mode for name, is_on in switches.items() if (mode := _SWITCHES[name][not is_on])}
    if "ssl_mode" in options:
        if (named := options["ssl_mode"].lower().replace("-", "_")) not in _MODES:
            raise ValueError(f"ssl_mode cannot be {named}. {suggestion(named, _MODES)}")
        asked.add(named)
    if len(asked) > 1:
        raise ValueError(f"its TLS options ask for both {' and '.join(sorted(asked))}. Keep only ssl_mode.")
    mode = asked.pop() if asked else "preferred"
    has_ca = "ssl_ca" in options or "ssl_capath" in options
    needs_tls = switches.get("ssl_verify_cert") or any(name in options for name in _VALUES if name != "ssl_mode")
    if mode == "disabled" and needs_tls:
        raise ValueError("TLS is disabled, and other TLS options are given. Remove one or the other.")
    if mode == "verify_ca" and not has_ca:
        raise ValueError("without a check of the host name, only your own CA proves anything. Give ssl_ca.")
    if "ssl_cert" not in options and options.keys() & {"ssl_key", "ssl_key_password"}:
        raise ValueError("a key needs its certificate. Give ssl_cert.")
    if mode in ("preferred", "required") and (has_ca or switches.get("ssl_verify_cert")):
        return "verify_identity"
    return "required" if mode == "preferred" and needs_tls else mode


def _context(mode: str, options: Mapping[str, str]) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = mode == "verify_identity"
    context.verify_mode = ssl.CERT_NONE if mode == "required" else ssl.CERT_REQUIRED
    in_use: Sequence[str] = ()
    try:
        if in_use := [name for name in ("ssl_ca", "ssl_capath") if name in options]:
            context.load_verify_locations(options.get("ssl_ca"), options.get("ssl_capath"))
        elif mode != "required":
            context.load_default_certs()
        if in_use := [name for name in ("ssl_cert", "ssl_key") if name in options]:
            # Without a password OpenSSL would ask for one on the terminal.
            context.load_cert_chain(options["ssl_cert"], options.get("ssl_key"), options.get("ssl_key_password", ""))
        if in_use := [name for name in ("ssl_cipher",) if name in options]:
            context.set_ciphers(options["ssl_cipher"])
    except OSError as error:
        given = " with ".join(f"{name}={options[name]}" for name in in_use)
        remedy = "Files must be PEM, by absolute path; an encrypted key needs ssl_key_password."
        raise ValueError(f"{given} cannot be loaded: {error.strerror or error.args[0]}. {remedy}") from None
    return context
