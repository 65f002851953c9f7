"""The live loop of METRO on MariaDB, of this version or of 0.2.1. As a script, it runs until SIGTERM.

After each round that leaves the marts up to date, it prints the time and the last sale that they hold.
"""

import json
import os
import signal
import sys
import time

import sqlalchemy as sa

from meshmart.cli.context import run_here

try:
    from meshmart.runtime.live import LiveLoop
except ImportError:
    from meshmart.live import LiveLoop


def mark(warehouse: sa.Engine) -> None:
    with warehouse.connect() as connection:
        stored = connection.exec_driver_sql("SELECT table_name, state FROM meta_table")
        states = {table: json.loads(state) for table, state in stored}
        marts = (state for table, state in states.items() if table.startswith("dm_"))
        if all(states[table]["last_batch"] == used for mart in marts for table, used in mart["used"].items()):
            sale = connection.exec_driver_sql("SELECT MAX(transaction_id) FROM dw_fact_sales").scalar()
            print(time.time(), sale, flush=True)


if __name__ == "__main__":
    warehouse = sa.create_engine(os.environ["MESHMART_WAREHOUSE"])
    loop = LiveLoop(run_here(), on_round=lambda *_: mark(warehouse))
    signal.signal(signal.SIGTERM, lambda *_: loop.stop.set())
    loop.work()
    sys.exit(str(loop.failures) if loop.failures else 0)
