"""Reads the row binlog of MySQL or MariaDB as rows of text, each value spelled as a query spells it.

The events are decoded here, because mysql-replication loses what must be kept: it gives NULL for zero dates and
empty sets, misreads negative fractional times, and passes over events that it does not know.
"""

from meshmart.sources.mysql.binlog.changes import CHANGED_AT, OP
from meshmart.sources.mysql.binlog.reader import Binlog, Capture
from meshmart.sources.mysql.position import BinlogGap, Position

__all__ = ["CHANGED_AT", "OP", "Binlog", "BinlogGap", "Capture", "Position"]
