from datetime import UTC, date, datetime
from types import SimpleNamespace
from zoneinfo import ZoneInfo

import pytest

from meshmart.airflow.refusals import backfill_span
from meshmart.airflow.window import RunDates, resolve_dates
from meshmart.core.business_time import Clock, Window
from meshmart.core.errors import MeshmartError

# Midnight in Auckland at the start and the end of 24 September 2017, a day of 23 hours.
START, END = datetime(2017, 9, 23, 12, tzinfo=UTC), datetime(2017, 9, 24, 11, tzinfo=UTC)
EMPTY_FORM = {"from_date": None, "to_date": None, "as_of": None}


def resolve(run_type, start=START, **form):
    dag_run = SimpleNamespace(run_type=run_type, data_interval_start=start, run_after=END)
    return resolve_dates(dag_run, EMPTY_FORM | form, "Pacific/Auckland")


def test_a_scheduled_run_loads_all_that_is_pending_and_says_when_it_fired():
    assert resolve("scheduled") == RunDates(Window(), fired_at=END)


def test_a_backfill_run_has_the_shops_day_of_its_interval_and_no_firing_time():
    assert resolve("backfill") == RunDates(Window(date(2017, 9, 24), date(2017, 9, 24)))


@pytest.mark.parametrize("run_type", ["manual", "asset_triggered", "operator_triggered"])
@pytest.mark.parametrize("start", [START, None])
def test_any_other_run_loads_all_that_is_pending_whatever_its_interval(run_type, start):
    assert resolve(run_type, start) == RunDates(Window())


@pytest.mark.parametrize("run_type", ["manual", "backfill", "scheduled"])
def test_the_forms_dates_win(run_type):
    dates = resolve(run_type, from_date="2017-01-01", to_date="2017-12-31", as_of="2018-01-05")

    assert (dates.window, dates.as_of) == (Window(date(2017, 1, 1), date(2017, 12, 31)), date(2018, 1, 5))


def test_one_date_leaves_the_other_end_open():
    assert resolve("manual", from_date="2017-06-01", to_date="").window == Window(first=date(2017, 6, 1))
    assert resolve("backfill", to_date="2017-06-01").window == Window(last=date(2017, 6, 1))


@pytest.mark.parametrize(
    ("form", "message"),
    [
        ({"from_date": "2017-02-01", "to_date": "2017-01-01"}, "is after"),
        ({"as_of": "2017-02-30"}, "As of .as_of. must be"),
    ],
)
def test_impossible_dates_are_refused(form, message):
    with pytest.raises(MeshmartError, match=message):
        resolve("manual", **form)


@pytest.mark.parametrize("zone", ["Europe/Dublin", "Pacific/Auckland", "America/New_York", "Asia/Kathmandu"])
@pytest.mark.parametrize("is_in_utc", [True, False])
def test_a_backfill_covers_the_shops_days_that_its_user_saw(zone, is_in_utc):
    shop, browser = ZoneInfo(zone), UTC if is_in_utc else ZoneInfo(zone)
    chosen = datetime(2025, 7, 5, tzinfo=browser), datetime(2025, 7, 6, 23, 59, 59, tzinfo=browser)

    span = [one.replace(tzinfo=UTC) for one in backfill_span(Clock(zone), *chosen)]

    assert span == [datetime(2025, 7, 5, tzinfo=shop), datetime(2025, 7, 6, 23, 59, 59, tzinfo=shop)]


def test_a_backfill_from_a_third_time_zone_is_refused():
    chosen = datetime(2025, 7, 5, tzinfo=ZoneInfo("Asia/Tokyo"))

    with pytest.raises(MeshmartError, match="2025-07-04 16:00 in the shop's time zone, Europe/Dublin"):
        backfill_span(Clock("Europe/Dublin"), chosen, chosen)
