"""The daily chores. None depends on another, and none reads the source."""

from collections.abc import Callable

from meshmart.core.business_time import now
from meshmart.core.errors import MeshmartError
from meshmart.core.statements import sql
from meshmart.loads.stamps import LONGEST_PAUSE
from meshmart.operations.housekeeping.archive import archive_logs
from meshmart.operations.housekeeping.audit import audit_warehouse
from meshmart.operations.housekeeping.freshness import check_freshness
from meshmart.operations.housekeeping.pruning import prune_reports
from meshmart.operations.housekeeping.storage import check_storage
from meshmart.runtime.run import Run
from meshmart.state.migrations import stored_version

CHORES = {
    chore.__name__: chore for chore in (archive_logs, prune_reports, check_storage, audit_warehouse, check_freshness)
}


def is_set_up(run: Run) -> bool:
    """Asked as a writer, because a reader fails alike on a warehouse that is new and on one that is unusable."""
    with run.engine.writing() as warehouse:
        return stored_version(warehouse) is not None


def _is_clock_in_doubt(run: Run) -> bool:
    """By a clock that has jumped ahead, everything is old."""
    with run.reading() as warehouse:
        written_at = warehouse.value(sql("SELECT MAX(written_at) FROM meta_batch"))
    return bool(written_at) and now() - written_at > LONGEST_PAUSE


def do_chore(run: Run, name: str, say: Callable[[str], None]) -> None:
    with run.engine.kept_open():
        if not is_set_up(run):
            say("Nothing to do: the warehouse has not been loaded yet.")
            return
        if CHORES[name] in (archive_logs, prune_reports) and _is_clock_in_doubt(run):
            say(f"Left until the next load: by this machine's clock there was none for {LONGEST_PAUSE.days} days.")
            return
        for line in CHORES[name](run):
            say(line)


def keep_house(run: Run, say: Callable[[str], None]) -> None:
    """Does every chore, and raises the failures at the end."""
    failures = []
    for name in CHORES:
        say(f"{name}:")
        try:
            do_chore(run, name, lambda line: say(f"  {line}"))
        except MeshmartError as error:
            failures.append(str(error))
    if failures:
        raise MeshmartError("\n".join(dict.fromkeys(failures)))
