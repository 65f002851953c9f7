"""MESHJOIN: a stream joined to master data that is too large for memory."""

from meshmart.meshjoin.arrow_file import ArrowFile
from meshmart.meshjoin.join import MeshJoin
from meshmart.meshjoin.master import Master
from meshmart.meshjoin.stats import Stats

__all__ = ["ArrowFile", "Master", "MeshJoin", "Stats"]
