"""The work that keeps one table current."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from meshmart.run import Session
    from meshmart.steps.derived import Build


def build_for(session: "Session") -> "Build":
    """For a table of DW or DM."""
    from meshmart.steps.calendar import CalendarBuild
    from meshmart.steps.fact import FactBuild
    from meshmart.steps.selected import SelectedBuild
    from meshmart.steps.unusable_days import drop_unusable_days
    from meshmart.steps.zipper import ZipperBuild

    if session.step.date_column and not session.run.is_brief:
        drop_unusable_days(session)
    builds: dict[str, type[Build]] = {"history": ZipperBuild, "fact": FactBuild, "calendar": CalendarBuild}
    return builds.get(session.step.kind, SelectedBuild)(session)
