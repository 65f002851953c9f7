"""What the servers that tests start have in common."""

import socket
import time


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def wait_until_up(process, log, ask, not_yet, seconds=240):
    """Until `ask` no longer raises `not_yet`."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            return ask()
        except not_yet:
            if process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(log.read_text()[-5000:]) from None
            time.sleep(0.2)
