"""The live loop as a command."""

import signal
import time
from typing import Annotated

import typer

from meshmart.cli.context import run_here, say
from meshmart.core.errors import MeshmartError

_SECONDS_BETWEEN_LINES = 10


def live(seconds: Annotated[float | None, typer.Option(min=0, help="Stop after so long.")] = None) -> None:
    """Keep the warehouse current, batch by batch, until stopped."""
    from meshmart.runtime.live import LiveLoop

    landed, said_at = 0, 0.0

    def show(rows: int, took: float) -> None:
        nonlocal landed, said_at
        landed += rows
        if landed and time.monotonic() - said_at > _SECONDS_BETWEEN_LINES:
            say(f"{time.strftime('%H:%M:%S')} {landed:,} rows landed; the last round took {took:.1f} s")
            landed, said_at = 0, time.monotonic()

    loop = LiveLoop(run_here(), on_round=show)
    for stop_signal in (signal.SIGTERM, signal.SIGINT):
        signal.signal(stop_signal, lambda *_: loop.stop.set())
    say("Running. Stop with Ctrl-C.")
    loop.work(float("inf") if seconds is None else seconds)
    if loop.failures:
        raise MeshmartError("\n".join(map(str, loop.failures)))
