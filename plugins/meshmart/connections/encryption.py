"""What `check` says about the safety of a connection to a database."""

import ipaddress

from meshmart.core.findings import Finding


def encryption_finding(subject: str, host: str, protocol: str | None, verified: str | None, options: str) -> Finding:
    """`host` may be a socket's path. `options` are those of a URL that verify the server."""
    if protocol and verified:
        return Finding("ok", subject, f"The connection is encrypted by {protocol}, {verified} verified.")
    if protocol:
        state = f"encrypted by {protocol}, but the server's certificate is not verified"
        remedy = f"Add {options} to the URL."
    else:
        state, remedy = "not encrypted", f"Turn on TLS at the server, and add {options} to the URL."
    if _is_local(host):
        return Finding("ok", subject, f"The connection is {state}. It stays on this machine.")
    return Finding("warning", subject, f"The connection is {state}. {remedy}")


def _is_local(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost" or host.startswith("/")
