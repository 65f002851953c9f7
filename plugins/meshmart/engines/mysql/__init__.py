"""A warehouse in MySQL 8+ or MariaDB 10.11+, with a local stage."""

from meshmart.engines.mysql.engine import MySqlEngine
from meshmart.engines.mysql.warehouse import MySqlWarehouse

__all__ = ["MySqlEngine", "MySqlWarehouse"]
