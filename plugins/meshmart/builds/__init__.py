"""The work that keeps one table current."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from meshmart.builds.base import Build
    from meshmart.runtime.run import Session


def build_for(session: "Session") -> "Build":
    """For a table of DW or DM."""
    from meshmart.builds.calendar import CalendarBuild
    from meshmart.builds.fact.build import FactBuild
    from meshmart.builds.history.build import ZipperBuild
    from meshmart.builds.mart.build import SelectedBuild
    from meshmart.builds.unusable_days import drop_unusable_days

    if session.step.date_column and not session.run.is_brief:
        drop_unusable_days(session)
    builds: dict[str, type[Build]] = {"history": ZipperBuild, "fact": FactBuild, "calendar": CalendarBuild}
    return builds.get(session.step.kind, SelectedBuild)(session)
