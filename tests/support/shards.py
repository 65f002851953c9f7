"""A shop whose orders are in shards, with the server's own UNION ALL as the truth."""

import sqlalchemy as sa

from tests.support.mariadb_server import execute

COLUMNS = "id INT PRIMARY KEY, amount DECIMAL(8,2), version INT"
TYPES = {"id": "integer", "amount": "decimal(18,2)", "version": "integer", "shard": {"type": "text", "from": "_shard"}}


class ShardedShop:
    """`over` is `tables`, for orders_*, or `databases`, for a database for each store."""

    def __init__(self, project, server, over="tables", capture="cursor"):
        self.project, self.server, self.over, self.origins = project, server, over, []
        project.source = server.new_database()
        self.home = sa.make_url(project.source).database
        self.pattern = self.name("*")
        live = {"poll_seconds": 0, "watch_rows": 5, "capture": capture}
        project.settings(live=live, reconcile={"range_rows": 10, "daily_rows": 20})

    def name(self, origin):
        return f"orders_{origin}" if self.over == "tables" else f"{self.home}_{origin}.orders"

    def execute(self, *statements):
        return execute(self.project.source, *statements)

    def declare(self, kind="incremental", key=("id", "shard"), **fields):
        fields = {"source": self.pattern, "key": list(key), "columns": TYPES} | fields
        self.project.declare("ods_orders", kind=kind, **fields)

    def create(self, origin, ids=(), columns=COLUMNS):
        if self.over == "databases":
            self.server.databases.append(database := f"{self.home}_{origin}")
            self.execute(f"CREATE DATABASE {database}")
        rows = ", ".join(f"({id}, {id}.25, 0)" for id in ids)
        fill = [f"INSERT INTO {self.name(origin)} (id, amount, version) VALUES {rows}"] if rows else []
        self.execute(f"CREATE TABLE {self.name(origin)} ({columns})", *fill)
        self.origins.append(origin)

    def drop(self, origin):
        self.execute(f"DROP TABLE {self.name(origin)}")
        self.origins.remove(origin)

    def in_source(self):
        selects = (f"SELECT '{origin}', id, amount FROM {self.name(origin)}" for origin in self.origins)
        return sorted(self.execute(" UNION ALL ".join(selects)))

    def in_warehouse(self, table="ods_orders_current"):
        return sorted(self.project.query(f"SELECT shard, id, amount FROM {table}"))

    def load(self, **options):
        """Runs, and compares with the source."""
        outcome = self.project.run(**options)["ods_orders"]
        assert self.in_warehouse() == self.in_source()
        return outcome
