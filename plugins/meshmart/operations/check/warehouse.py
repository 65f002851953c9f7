"""Checks the warehouse: what its engine has to say, and the format in which it is stored."""

from collections.abc import Iterator
from contextlib import suppress

from meshmart.core.errors import IdentityError, MeshmartError, SourceError
from meshmart.core.findings import Finding
from meshmart.engines import Warehouse
from meshmart.engines.examination import SUBJECT, examine
from meshmart.loads.identity import check_source
from meshmart.runtime.run import Run
from meshmart.state.ledger import Ledger
from meshmart.state.migrations import stored_version
from meshmart.state.session import Session
from meshmart.state.tables import TableState

LOGIN_REMEDY = "Check the host, port, database, login and TLS options, and the user's grants."


def worded(error: MeshmartError, remedy: str) -> str:
    """A server's own answer comes without a remedy."""
    return f"{str(error).rstrip('.')}. {remedy}" if error.answered_by else str(error)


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
                failures = [*self._refused_selects(warehouse), *(self._other_sources(warehouse) if version else ())]
        except MeshmartError as error:
            yield Finding("failure", SUBJECT, worded(error, "Mend that, or restore a backup into a new warehouse."))
        else:
            yield Finding("ok", SUBJECT, f"{name} is stored in format {version}." if version else f"{name} is empty.")
            yield from (Finding("failure", SUBJECT, text) for text in failures)

    def _refused_selects(self, warehouse: Warehouse) -> Iterator[str]:
        steps, reports = self.run.project.steps.values(), self.run.project.reports.values()
        selects = [step.select for step in steps if step.select]
        selects += [select for step in steps for _, select in step.audits]
        selects += [select for report in reports for select in (report.select, *report.defaults.values())]
        for select in selects:
            try:
                warehouse.verify_select(select.written)
            except MeshmartError as error:
                yield f"{select.file}: {error}"

    def _other_sources(self, warehouse: Warehouse) -> Iterator[str]:
        """Where the warehouse was loaded from another source or project. A run stops at the first, and so does this."""
        run = self.run
        try:
            for step in (step for step in run.project.steps.values() if step.layer == "ods"):
                # What is wrong with a source itself is found with that source.
                with suppress(SourceError):
                    check_source(run, Session(run.project, run, step, warehouse))
        except IdentityError as error:
            yield str(error)
