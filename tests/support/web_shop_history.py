"""One seeded history of the web shop: it trades, meshmart loads, and the two are compared after each load."""

import re
from collections import Counter, deque
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from random import Random
from zoneinfo import ZoneInfo

import sqlalchemy as sa

from meshmart.core.errors import BlockedError
from meshmart.operations.verify import account_for
from meshmart.runtime.live import LiveLoop
from tests.support.web_shop import TABLES, Habits, Period, Shop
from tests.support.web_shop_warehouse import Star

CAPTURES = ("daily", "cursor", "binlog")
# Each session's clock runs on from the time that the test last set.
SIMULATED_CLOCK = "SET timestamp = @@timestamp + (SELECT seconds FROM clock_offset)"
_MOST_QUESTIONS = 4


@dataclass(frozen=True)
class Load:
    period: Period
    is_live: bool
    is_scheduled: bool
    """Just after midnight, and so stamped as the close of the day before."""


class History:
    def __init__(self, seed, loads):
        self.random = random = Random(seed)
        self.capture = CAPTURES[seed % len(CAPTURES)]
        stamped = frozenset(table for table in TABLES if random.random() < 0.6)
        self.habits = Habits(
            zone=random.choice(["UTC", "Asia/Karachi", "America/Bogota"]),
            void_days=random.choice([0, 1, 3]) if seed % 2 else None,
            stamped=stamped,
            reprices_once="products" in stamped and self.capture != "binlog",
        )
        self.loads = deque(self._plan(random.choice(loads)))
        knows_changes = self.capture == "binlog" or "products" in stamped
        self.known_since = self.loads[0].period.end.replace(tzinfo=None) if knows_changes else None
        self.is_audited = random.random() < 0.2
        self.story = [f"{self.capture}, {self.habits}. Times are in UTC."]
        self.counts = Counter()

    def _plan(self, loads):
        random, zone = self.random, ZoneInfo(self.habits.zone)
        start = datetime(2024, 2, 20, tzinfo=UTC) + timedelta(minutes=random.randrange(10 * 24 * 60))
        for number in range(loads):
            hours = random.choice([2, 9, 24, 50, 11 * 24] if number else [30, 100])
            end = start + timedelta(seconds=int(hours * 3600 * random.uniform(0.5, 1.2)))
            is_live = self.capture != "daily" and (random.random() < 0.8 or (self.capture == "binlog" and not number))
            midnight = datetime.combine(end.astimezone(zone).date() + timedelta(days=1), time(), zone).astimezone(UTC)
            # A load takes real time, in which the day must not change.
            is_scheduled = not is_live and random.random() < 0.4
            if is_scheduled or midnight - end < timedelta(minutes=15):
                end = midnight + timedelta(minutes=random.randint(1, 4))
            yield Load(Period(start, end, random.choice(["voided", "purged"])), is_live, is_scheduled)
            start = end

    def play(self, project, shadow_url, traveller):
        self.project, self.traveller = project, traveller
        self.shop = Shop(project.source, shadow_url, self.habits, self.random, self.story)
        # On Oracle's MySQL a snapshot for the binlog waits for open transactions, and these would wait for the load.
        self.shop.commits_late = self.capture != "binlog" or "MariaDB" in self.shop.source.get_server_info()
        try:
            self._set_up()
            while self.loads:
                self._trade()
                self._load_live() if self.load.is_live else self._load_daily()
            if self.is_audited:
                self._audit()
        finally:
            self.shop.close()

    def _set_up(self):
        project = self.project
        self.shop.source.query("CREATE TABLE clock_offset (seconds DOUBLE) SELECT 0e0 AS seconds")
        self._set_time(self.loads[0].period.start)
        timed = sa.make_url(project.source).update_query_dict({"init_command": SIMULATED_CLOCK, "ssl_mode": "disabled"})
        project.source = timed.render_as_string(hide_password=False)
        live = {"capture": "binlog" if self.capture == "binlog" else "cursor", "poll_seconds": 0}
        # So little memory gives the stage a single thread, which is quicker for so few rows.
        project.settings(timezone=self.habits.zone, live=live, stage_memory="200MiB")
        self.star = Star(project, self.shop, self.random)
        self.story += [*self.star.facts.values()]

    def _set_time(self, moment):
        self.traveller.move_to(moment)
        self.shop.source.query(f"SET timestamp = {moment.timestamp()}")
        self.shop.source.query(f"UPDATE clock_offset SET seconds = {moment.timestamp()} - UNIX_TIMESTAMP(SYSDATE(6))")

    def _trade(self):
        self.load, self.keys_before = self.loads.popleft(), self.star.keys()
        self.shop.trade(self.load.period, events=self.random.randint(15, 60))
        self._set_time(self.load.period.end)
        how = "live round" if self.load.is_live else "scheduled run" if self.load.is_scheduled else "run"
        self.story.append(f"{self.load.period.end:%F %T} -- {how}")

    def _compare(self):
        self.counts += self.star.compare(self.known_since) + Counter(loads=1)

    def _load_live(self):
        """One loop makes the rounds of successive live loads, with what it keeps between them."""

        def after_round(*_):
            if not loop.failures:
                self._compare()
            if loop.failures or not (self.loads and self.loads[0].is_live):
                loop.stop.set()
            else:
                self._trade()

        loop = LiveLoop(self.project.context(), on_round=after_round)
        loop.work(seconds=3600)
        for failure in loop.failures:
            if not isinstance(failure, BlockedError):
                raise failure
        if loop.failures:
            self._load_daily(self._answer("\n".join(map(str, loop.failures))))

    def _load_daily(self, accept=frozenset()):
        fired_at = self.load.period.end if self.load.is_scheduled else None
        tables = None if self.is_audited else list(self.project.context().project.steps)
        for _ in range(_MOST_QUESTIONS):
            try:
                self.project.run(tables=tables, accept=accept, fired_at=fired_at)
            except BlockedError as question:
                accept |= self._answer(str(question))
            else:
                return self._compare()
        raise AssertionError("The answers do not end the questions.")

    def _answer(self, question):
        """As the shop's owner would. A question for which the shop gave no cause is a failure."""
        self.story.append(f"-- {question}")
        period, keys = self.load.period, self.star.keys()
        outages = re.findall(r"(dw_\w+)\.yaml: `outages: \{([\d-]+):", question)
        accepted = set(re.findall(r"--accept (\w+)", question))
        assert outages or accepted, f"A stop that names no answer: {question}"
        for fact, day in outages:
            assert period.has_doubt, f"No deletion was in doubt: {question}"
            self.star.outages[fact][date.fromisoformat(day)] = period.doubtful
            self.star.declare_facts()
        for table in accepted if not outages else ():
            before, lost = self.keys_before[table], self.keys_before[table] - keys[table]
            has_cause = len(lost) > 10 if table in self.star.facts else 2 * len(lost) > len(before) or not keys[table]
            assert has_cause, f"{table} lost only {len(lost)} of {len(before)} rows: {question}"
        self.counts["questions"] += 1
        return frozenset() if outages else frozenset(accepted)

    def _audit(self):
        """A warehouse that is right must also pass `verify`."""
        assert self.project.differences() == {}
        for table in (*self.star.facts, self.star.mart):
            account = account_for(self.project.context(), table)
            assert not account.problem, str(account)
