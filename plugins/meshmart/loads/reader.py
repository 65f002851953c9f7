"""How the tables of a source are read. Each source names its reader, which is imported when it is first used."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from datetime import date
from pkgutil import resolve_name

from meshmart.loads.landing import Landing
from meshmart.loads.reads import Read
from meshmart.project.steps import Step
from meshmart.project.tables import SourceTable
from meshmart.sources import Source
from meshmart.sources.base import Layout
from meshmart.state.session import Outcome

READERS = {
    "files": "meshmart.loads.files:FileReader",
    "database": "meshmart.loads.database.reader:DatabaseReader",
    "given": "meshmart.loads.given:GivenReader",
}

Accept = Callable[[Read], Outcome]


class Reader(ABC):
    def __init__(self, source: Source) -> None:
        self.source = source

    @abstractmethod
    def layout(self, step: Step, table: SourceTable) -> Layout:
        """The columns that the next load would find."""

    @abstractmethod
    def land(self, landing: Landing, accept: Accept) -> list[Outcome]:
        """Hands over each read that the run owes the table."""

    def compare(self, landing: Landing, accept: Accept) -> list[Outcome]:
        """Like `land`, for reads that are not going to be stored."""
        return self.land(landing, accept)

    def awaited(self, step: Step, day: date) -> str | None:
        """What has yet to arrive before a day can be loaded."""
        return None


def reader_of(source: Source) -> Reader:
    reader: Reader = resolve_name(READERS[source.reader])(source)
    return reader
