"""The shipped examples on their own data."""

import csv

from meshmart.connections.locations import Connections
from meshmart.local.scaffold import create_project
from tests.support.mariadb_server import execute

ORIGINAL_TABLES = {
    "PRODUCTS": """PRODUCT_ID VARCHAR(6) PRIMARY KEY, PRODUCT_NAME VARCHAR(30), SUPPLIER_ID VARCHAR(5),
                   SUPPLIER_NAME VARCHAR(30), PRICE DOUBLE(5,2)""",
    "CUSTOMERS": "CUSTOMER_ID VARCHAR(4) PRIMARY KEY, CUSTOMER_NAME VARCHAR(30)",
    "TRANSACTIONS": """TRANSACTION_ID DOUBLE(8,0) PRIMARY KEY, PRODUCT_ID VARCHAR(6), CUSTOMER_ID VARCHAR(4),
                       STORE_ID VARCHAR(4), STORE_NAME VARCHAR(20), TIME_ID VARCHAR(8), T_DATE DATE,
                       QUANTITY DOUBLE(3,0)""",
}


def metro_in_mariadb(mariadb, metro_data):
    url = mariadb.new_database()
    for table, columns in ORIGINAL_TABLES.items():
        header, *rows = csv.reader((metro_data / f"{table.lower()}.csv").read_text().splitlines())
        execute(url, f"CREATE TABLE {table} ({columns})")
        execute(url, f"INSERT INTO {table} VALUES ({', '.join(['%s'] * len(header))})", rows=rows)
    return url


def as_journey(project):
    create_project(project.root, "complete-journey")
    # As for a user, the source is the one that the example's settings name.
    project.source = Connections.resolve(project.context().project).source
    return project
