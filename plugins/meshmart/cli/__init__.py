"""The meshmart command. Results go to standard output, everything else to standard error."""

import codecs
import gc
import io
import os
import sys
from collections.abc import Callable

import typer

from meshmart.cli import (
    adding,
    checking,
    explaining,
    lineage,
    live,
    loading,
    local,
    planning,
    querying,
    relocating,
    status,
    testing,
    upkeep,
)
from meshmart.core.errors import MeshmartError, quoting

app = typer.Typer(
    help="A retail warehouse on Airflow that stays right whatever is rerun.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
# It shows the tables as they are, so its errors have nothing to hide.
_sql = quoting(is_allowed=True)(querying.sql)
_PANELS: dict[str, tuple[Callable[..., None], ...]] = {
    "Start": (local.demo, local.init, adding.add, checking.check, testing.test, checking.schema, local.up),
    "Load": (loading.run, live.live, loading.verify, loading.rebuild, loading.discard),
    "Try an edit": (planning.plan, planning.envs, planning.drop_env),
    "Read": (_sql, querying.report, status.status, querying.batches, lineage.lineage, explaining.explain),
    "Keep": (upkeep.backup, upkeep.restore, upkeep.forget, relocating.rename, relocating.drop),
}
for panel, commands in _PANELS.items():
    for command in commands:
        app.command(rich_help_panel=panel)(command)


def _speak_utf8() -> None:
    """Under LANG=C, Python may take the terminal for ASCII, and the warehouse's text seldom is."""
    if sys.getfilesystemencoding() == "ascii":
        sys.argv[1:] = [os.fsencode(argument).decode(errors="surrogateescape") for argument in sys.argv[1:]]
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper) and codecs.lookup(stream.encoding).name == "ascii":
            stream.reconfigure(encoding="utf-8", errors=stream.errors)


def main() -> None:
    # Imports make many objects that all stay, and at its usual pace the collector keeps looking at them.
    gc.set_threshold(50_000)
    _speak_utf8()
    try:
        app()
    except MeshmartError as error:
        sys.exit(f"Error: {error}")
    except BrokenPipeError:
        # The reader, such as `head`, has all that it wants.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        sys.exit(f"Error: {error}")
    finally:
        # Python would otherwise search them all for cycles once more as it ends.
        gc.freeze()
