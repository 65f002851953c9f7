"""What a table's exports show, and what has to be asked about them."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import median_high

from meshmart.core.column_names import free_name, plain_name
from meshmart.core.errors import MeshmartError, SourceError
from meshmart.operations.add.proposal import Proposal, Wishes
from meshmart.project.tables import keeps_changes
from meshmart.sources.base import PROBLEM, SEE_HEADER
from meshmart.sources.files import Export, FolderSource
from meshmart.sources.files.headings import column_name, name_by_position
from meshmart.sources.files.mysql_export import definition_in
from meshmart.sources.files.questions import Answer, question
from meshmart.sources.files.survey import Survey, column_called, survey
from meshmart.sources.files.turnover import Turnover, days_spanned, turnovers

_ROWS_SHOWN = 3
_FEW_ROWS = 10
_USUAL_DELETES = 0.2
_MEANINGS = {
    "whole": "each file holds the whole table, so that a missing row is deleted",
    "changes": "each file holds only new and changed rows",
    "window": "each file holds the last few days, and older rows are to be kept",
}


def propose(source: FolderSource, wishes: Wishes) -> Proposal:
    if not (exports := source.exports(wishes.table)):
        raise SourceError(f"The folder of {wishes.table} holds no export to read the columns from.")
    if (wishes.exports or wishes.window) and not keeps_changes(wishes.kind):
        raise MeshmartError(f"Each export of a {wishes.kind} table is whole. Use --load incremental or zipper.")
    wishes = _with_definition(source, exports[0], wishes)
    found = survey(exports, wishes.file, wishes.key, wishes.texts)

    def column(name: str) -> str:
        if called := column_called(name, found.types):
            return called
        raise SourceError(f"{wishes.table} has no column {name}. {SEE_HEADER}")

    for name in (*wishes.texts, *(name for values in found.file.by_column.values() for name in values)):
        column(name)
    proposal = Proposal(
        found.types,
        [column(name) for name in wishes.key],
        wishes.cursor and column(wishes.cursor),
        names=_plain_names(list(found.types)),
        found_as=lambda heading, name: column_name(heading, [name]) == name,
        file=found.file,
        first_rows=_first_rows(source, found),
        with_emails=found.with_emails,
        notes=found.notes,
    )
    if (proposal.key or wishes.keyless) and keeps_changes(wishes.kind):
        _settle_exports(source, found, replace(wishes, window=wishes.window and column(wishes.window)), proposal)
    return proposal


def _with_definition(source: FolderSource, export: Export, wishes: Wishes) -> Wishes:
    """`mysqldump --tab` writes no header, but it puts the table's definition beside the rows."""
    stems = (export.path.name.partition(".")[0].lower(), wishes.table.lower())
    beside = sorted({*export.path.parent.glob("*.sql"), *source.folder.glob("*.sql")})
    file = next((path for path in beside if path.stem.lower() in stems), None)
    is_dump = ".txt" in export.path.suffixes and wishes.file.header_lines is None
    if not (file and is_dump and (definition := definition_in(file))):
        return wishes
    options = {"dialect": wishes.file.dialect or "mysql", "header": "none", "names": definition.names}
    texts = [*wishes.texts, *definition.texts]
    return replace(wishes, file=wishes.file.model_copy(update=options), key=wishes.key or definition.key, texts=texts)


def _plain_names(headings: Sequence[str]) -> dict[str, str]:
    """A heading that is a plain name already keeps it."""
    names = {one: one for one in headings if one == plain_name(one) == free_name(one, ()) and not one[0].isdigit()}
    for position, heading in enumerate(headings):
        if heading not in names:
            plain = plain_name(heading) or name_by_position(position)
            names[heading] = free_name(f"column_{plain}" if plain[0].isdigit() else plain, names.values())
    return names


def _first_rows(source: FolderSource, found: Survey) -> list[dict[str, str | None]]:
    for batch in source.read(found.exports[0], found.file, found.types):
        return [row for row in batch.slice(0, 100).to_pylist() if not row[PROBLEM]][:_ROWS_SHOWN]
    return []


def _settle_exports(source: FolderSource, found: Survey, wishes: Wishes, proposal: Proposal) -> None:
    exports = wishes.exports or ("window" if wishes.window else None)
    if not (proposal.key or exports) and len(found.exports) > 1:
        problem = "without a key, its rows cannot be matched with those of the export before it."
        raise question(found.exports[-1].path, None, [problem], *_answers())
    steps = turnovers(source, found, proposal.key) if proposal.key and exports in (None, "window") else []
    losses = [step for step in steps if step.gone]
    aged = [name for name in found.types if losses and all(name in step.aged_out for step in losses)]
    proposal.exports = exports = exports or _evident(steps, bool(aged), wishes.kind)
    if exports == "window":
        dated = [name for name, type in found.types.items() if type.is_time]
        if not (column := wishes.window or next(iter(aged or (dated if len(dated) == 1 else ())), None)):
            raise MeshmartError(
                "Name the date column by which rows leave the export, with --window COLUMN. "
                "If there is none, --exports changes keeps every row that an export has held."
            )
        spans = [step.aged_out[column] for step in losses if column in step.aged_out]
        days = median_high(spans) if spans else days_spanned(source, found, column)
        proposal.window = {"column": column, "days": days}
    if exports:
        proposal.notes.append(f"exports: {exports}, since {_MEANINGS[exports]}.")
    else:
        proposal.notes.append(f"Unsure: it is assumed that {_MEANINGS['whole']}. If not, declare `exports`.")


def _evident(steps: Sequence[Turnover], age_out: bool, kind: str) -> str | None:
    """None for files that look whole. A window that has yet to fill looks so too, and a run then asks."""
    if not (losses := [step for step in steps if step.gone]):
        return None
    are_events, worst = kind == "incremental", max(losses, key=lambda step: step.share)
    if age_out and sum(step.gone for step in losses) > 1:
        if are_events and 2 * len(losses) >= len(steps) - steps.index(losses[0]):
            return "window"
    elif are_events and all(step.share >= 0.5 for step in steps) and worst.share > 0.5:
        return "changes"
    elif not any(_is_many(step) or (are_events and _are_oldest(step)) for step in losses):
        return None
    raise question(
        worst.later.path,
        None,
        [f"it lacks {worst.gone:,} of the {worst.before:,} rows of the export before it."],
        *_answers(),
    )


def _answers() -> list[Answer]:
    return [Answer(meaning, f"exports: {one}", f"--exports {one}") for one, meaning in _MEANINGS.items()]


def _is_many(step: Turnover) -> bool:
    return step.share > 0.5 or (step.share > _USUAL_DELETES and step.gone > _FEW_ROWS)


def _are_oldest(step: Turnover) -> bool:
    return step.gone > 1 and (bool(step.aged_out) or step.are_lowest_gone)
