"""The build of each kind of DW and DM table."""

from meshmart.builds.base import Build
from meshmart.builds.cache import BuildCache
from meshmart.builds.calendar import CalendarBuild
from meshmart.builds.fact.build import FactBuild
from meshmart.builds.history.build import HistoryBuild
from meshmart.builds.mart.build import MartBuild
from meshmart.state.session import Session

BUILDS: dict[str, type[Build]] = {
    "history": HistoryBuild,
    "fact": FactBuild,
    "dimension": MartBuild,
    "mart": MartBuild,
    "calendar": CalendarBuild,
}


def build_for(session: Session, cache: BuildCache | None = None) -> Build:
    return BUILDS[session.step.kind](session, cache)
