"""Makes creating a backfill safe when Airflow's own database is SQLite. `meshmart up` loads it as local settings.

Airflow creates each run of a backfill in a savepoint. Python's sqlite3 begins no transaction for one, so each run is
committed alone, and fails without waiting if the scheduler has written meanwhile. Airflow then answers 503 and deletes
the runs already made, which can crash a scheduler that has picked them up.
"""

import sqlite3

from sqlalchemy import Connection, Engine, event


@event.listens_for(Engine, "savepoint")
def take_the_write_lock_first(connection: Connection, name: str | None) -> None:
    driver = connection.connection.driver_connection
    if isinstance(driver, sqlite3.Connection) and not driver.in_transaction:
        driver.execute("BEGIN IMMEDIATE")
