"""How an export relates to the reads that have landed: it may finish one, or belong to another project."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from itertools import takewhile
from pathlib import Path

from meshmart.core.business_time import utc
from meshmart.core.errors import IdentityError
from meshmart.loads.landing import Landing
from meshmart.sources.files import Export, FolderSource
from meshmart.state.identity import how_to_accept
from meshmart.state.ledger import LIVE, Batch
from meshmart.state.tables import Folder, LoadState

_LONGEST_WRITE = timedelta(minutes=15)


def written_at(export: Export) -> datetime:
    return utc(datetime.fromtimestamp(export.path.stat().st_mtime, UTC))


def cut_reads(export: Export, accepted: Sequence[Batch], size: int | None) -> list[Batch]:
    """The last reads of an undated export, if they took it while it was being written. `size` is what they saw."""
    live = [read for read in accepted if read.origin == LIVE]
    if not size or not live or not (prefix := export.prefix(size)):
        return []
    cut = list(takewhile(lambda read: read.digest == prefix.digest, reversed(live)))[::-1]
    if not cut or not (read_at := cut[-1].read_at or cut[-1].stamp):
        return []
    was_soon_done = abs(written_at(export) - read_at) <= _LONGEST_WRITE
    if prefix.is_mid_line:
        return cut if was_soon_done or prefix.is_file_closed else []
    # A file that rows were added to begins with its last read too, but that read had lost no rows.
    has_lost_rows = any(read.rows_in > cut[0].rows_in for read in live[: -len(cut)][-1:])
    return cut if was_soon_done and has_lost_rows else []


def check_folder(landing: Landing, source: FolderSource, state: LoadState, accepted: Sequence[Batch]) -> None:
    """A project that is moved or copied brings its exports along. One with other exports may be another shop's."""
    here, there, step = folder_of(landing, source), state.folder, landing.step
    if not there or here.project == there.project or here.exports == there.exports or not Path(there.exports).is_dir():
        return
    fellows = {one.table for one in landing.project.steps.values() if one.layer == "ods"}
    if landing.request.as_of or landing.request.accept & fellows or not accepted:
        return
    if not _continues(source.exports(step.source_table), state, accepted):
        raise IdentityError(
            f"{step.table} was loaded from {there.exports} by the project in {there.project}, and {here.exports} holds "
            "other files. Nothing was landed. If this is another project, give it a warehouse of its own in "
            f"MESHMART_WAREHOUSE. If it is the same one, go on with {how_to_accept(step.table)}."
        )


def folder_of(landing: Landing, source: FolderSource) -> Folder:
    return Folder(project=str(landing.project.root.resolve()), exports=str(source.folder.resolve()))


def _continues(exports: Sequence[Export], state: LoadState, accepted: Sequence[Batch]) -> bool:
    landed = {(read.origin, read.digest) for read in accepted}
    for export in reversed(exports):
        if (str(export.day or LIVE), export.digest()) in landed:
            return True
        if not export.day and state.file_size and (prefix := export.prefix(state.file_size)):
            return (LIVE, prefix.digest) in landed
    return False
