"""Checks the warehouse: what its engine has to say, and the format in which it is stored."""

from collections.abc import Iterator

from meshmart.core.errors import MeshmartError
from meshmart.core.findings import Finding
from meshmart.engines.examination import SUBJECT, examine
from meshmart.runtime.run import Run
from meshmart.state.ledger import Ledger
from meshmart.state.migrations import stored_version
from meshmart.state.tables import TableState

LOGIN_REMEDY = "Check the host, port, database, login and TLS options, and the user's grants."


def worded(error: MeshmartError, remedy: str) -> str:
    """A server's own answer comes without a remedy."""
    return f"{str(error).rstrip('.')}. {remedy}" if " answered: " in str(error) else str(error)


class WarehouseCheck:
    """Its attributes are filled as the findings are taken."""

    def __init__(self, run: Run) -> None:
        self.run = run
        self.place: str | None = None
        self.states: dict[str, TableState] = {}

    def findings(self) -> Iterator[Finding]:
        name = self.run.connections.warehouse_name
        try:
            examination = examine(self.run.engine)
        except MeshmartError as error:
            yield Finding("failure", SUBJECT, worded(error, LOGIN_REMEDY))
            return
        self.place = examination.place
        yield from examination.findings
        if not examination.reading:
            return
        try:
            with examination.reading() as warehouse:
                version = stored_version(warehouse)
                self.states = Ledger(warehouse).states() if version else {}
        except MeshmartError as error:
            yield Finding("failure", SUBJECT, worded(error, "Mend that, or restore a backup into a new warehouse."))
        else:
            yield Finding("ok", SUBJECT, f"{name} is stored in format {version}." if version else f"{name} is empty.")
