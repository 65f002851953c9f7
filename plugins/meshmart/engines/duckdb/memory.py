"""A DuckDB warehouse that lasts as long as its engine is kept open, for one thread."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

import duckdb

from meshmart.core.errors import MeshmartError
from meshmart.engines.answers import answer_of
from meshmart.engines.base import Warehouse
from meshmart.engines.duckdb.engine import DuckDbEngine
from meshmart.engines.duckdb.warehouse import DuckDbWarehouse


class MemoryEngine(DuckDbEngine):
    """Its tables are in the stage's own database, which outlives the temporary ones."""

    def lock(self, name: str) -> AbstractContextManager[None]:  # type: ignore[override]
        return nullcontext()

    def back_to_back(self) -> AbstractContextManager[None]:  # type: ignore[override]
        return self.kept_open()

    def reading(self) -> AbstractContextManager[Warehouse]:  # type: ignore[override]
        return self.writing()

    @contextmanager
    def writing(self) -> Iterator[Warehouse]:
        try:
            with self._stage() as stage:
                yield DuckDbWarehouse(stage)
        except duckdb.Error as error:
            raise MeshmartError.answer("warehouse", answer_of(error)) from None
