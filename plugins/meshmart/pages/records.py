"""What the files behind the pages hold. Instants are in UTC."""

from collections.abc import Mapping, Set
from datetime import datetime

from pydantic import AliasChoices, BaseModel, Field, field_validator

from meshmart.state.account import Level
from meshmart.state.restatements.model import Amounts, Causes, Hides, Totals
from meshmart.state.wrong_rows import WrongRows

COMMAND_LINE = ""
"""The `dag_id` of a run that Airflow did not start."""


class BadRow(BaseModel):
    key: str | None
    reasons: str
    values: dict[str, str | None]
    is_blocked: bool
    batch_id: int


class Restated(BaseModel):
    table: str
    batch_id: int
    written_at: datetime
    dates: str
    day_column: str | None
    totals: Totals
    shares: list[tuple[Causes, Amounts]]
    of_smaller_causes: Amounts

    def masked(self, hides: Hides) -> "Restated":
        def shown(amounts: Amounts) -> Amounts:
            return {name: value for name, value in amounts.items() if not hides(self.table, name)}

        return self.model_copy(
            update={
                "dates": "" if self.day_column and hides(self.table, self.day_column) else self.dates,
                "totals": Totals(
                    rows=self.totals.rows, before=shown(self.totals.before), after=shown(self.totals.after)
                ),
                "shares": [(tuple(one.masked(hides) for one in causes), shown(own)) for causes, own in self.shares],
                "of_smaller_causes": shown(self.of_smaller_causes),
            }
        )


class RestatementsPrint(BaseModel):
    """The part of a `RestatementsRecord` that says whether the rest has to be read."""

    listed_print: str = ""


class RestatementsRecord(RestatementsPrint):
    marks: str = ""
    """Changes with what has to be masked."""
    listed: list[Restated] = []
    """The largest first."""


class CheckResult(BaseModel):
    check_name: str
    severity: str
    status: str
    rows_checked: int
    rows_bad: int
    detail: str
    wrong_rows: WrongRows | None = None

    @field_validator("wrong_rows", mode="before")
    @classmethod
    def _as_in_the_warehouse(cls, value: object) -> object:
        return WrongRows.model_validate_json(value) if isinstance(value, str) else value

    @property
    def level(self) -> Level:
        if self.status == "passed":
            return "good"
        return "bad" if self.status == "crashed" or self.severity == "block" else "warn"


class ColumnProfile(BaseModel):
    column_name: str
    row_count: int
    nulls: int
    distinct_values: int
    minimum: str | None
    maximum: str | None
    mean: float | None
    commonest: list[tuple[str, float]]
    drift: str


class BatchRecord(BaseModel):
    batch_id: int
    status: str
    written_at: datetime
    origin: str | None
    rows_in: int
    rows_out: int
    rows_bad: int
    checks: list[CheckResult] = []
    profile: list[ColumnProfile] = []
    bad_rows: list[BadRow] = []
    """A sample, which stays after the quarantine has released the rows."""

    @property
    def is_blocked(self) -> bool:
        return self.status == "blocked"

    @property
    def failed_checks(self) -> list[CheckResult]:
        failed = (check for check in self.checks if check.status != "passed")
        return sorted(failed, key=lambda check: (check.level != "bad", check.status != "crashed", -check.rows_bad))


class Attempt(BaseModel):
    started_at: datetime
    ended_at: datetime
    status: str
    rows_in: int
    rows_out: int
    note: str

    @property
    def has_failed(self) -> bool:
        return self.status == "failed"

    @property
    def seconds(self) -> float:
        return (self.ended_at - self.started_at).total_seconds()


class StepRecord(BaseModel):
    """One table in one run. A cleared task or a live loop makes several attempts, and an attempt several batches."""

    table: str
    dag_id: str
    run_id: str
    flow: str | None = None
    """None for a run over all tables."""
    left_out: int = 0
    """How many tables the run's selection did not take."""
    latest: Attempt
    earlier: list[Attempt] = Field(default=[], validation_alias=AliasChoices("earlier", "earlier_failures"))
    """Newest first. Of a loop, only those that failed."""
    since: datetime = datetime.min
    """The batches before it are of attempts that a later one has taken the place of."""
    is_of_loop: bool = False
    has_warnings: bool = False
    """Whether the step left warnings or quarantined rows in the table, its own or older ones."""
    batches: list[BatchRecord] = []
    """The latest and some that failed a check, newest first."""
    batch_count: int = 0
    rows_in: int = 0
    rows_out: int = 0
    surveyed_at: datetime | None = None
    """When this step last brought the state of all tables up to date."""
    masked: list[str] = []
    """The personal columns of the table and its inputs that have been masked in this record."""

    def drop_unmasked_rows(self, personal: Mapping[str, Set[str]]) -> bool:
        """An audit's rows go once a further column of its tables is marked personal. Returns whether any did."""
        checks = (check for batch in self.batches for check in batch.checks)
        outdated = [check for check in checks if check.wrong_rows and not check.wrong_rows.is_masked_for(personal)]
        for check in outdated:
            check.wrong_rows = None
        return bool(outdated)

    @property
    def blocked(self) -> list[BatchRecord]:
        """Not those of an earlier attempt."""
        if not self.latest.has_failed:
            return []
        return [batch for batch in self.batches if batch.is_blocked and batch.written_at >= self.latest.started_at]

    @property
    def standing(self) -> list[BatchRecord]:
        """The batches that say how the table stands after this step."""
        return [*self.blocked, *(one for one in self.batches if not one.is_blocked and one.written_at >= self.since)]

    @property
    def level(self) -> Level:
        if self.latest.has_failed:
            return "bad"
        return "warn" if self.has_warnings or any(batch.failed_checks for batch in self.standing) else "good"


class Point(BaseModel):
    """One run in a table's trends."""

    dag_id: str
    run_id: str
    ended_at: datetime
    seconds: float
    level: Level
    checks: int
    failed_checks: int


class TableRecord(BaseModel):
    dag_ids: list[str] = []
    """The DAGs that have loaded the table. Who may see one of them may see its rows."""
    trend: list[Point] = []
    failures: dict[str, Point] = {}
    """A checkpoint's, by flow. Each flow checks its own tables, so a pass in one says nothing of another."""
    masked: list[str] = []
    quarantined: int = 0
    quarantine_print: str = ""
    columns: dict[str, str] = {}
    """With their types, as the table's last step left them."""
    audit_marks: list[str] = []
    """The project's personal columns, when the rows that this task's audits kept were last held against them."""


class QuarantineRecord(BaseModel):
    total: int = 0
    rows: list[BadRow] = []
