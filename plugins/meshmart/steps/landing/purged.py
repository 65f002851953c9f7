"""Keeps a bad row in the quarantine when the shop purges it."""

from meshmart.run import Session
from meshmart.statements import Sql
from meshmart.steps.landing.reads import Read


def unless_purged(session: Session, read: Read, covered: Sql) -> Sql:
    return covered
