"""What one declaration relies on in another."""

from collections.abc import Mapping

from meshmart.core.suggestions import suggestion
from meshmart.project.steps import Step
from meshmart.project.tables import FactTable, Imported, SourceTable, ZipperTable


def check_reliance(step: Step, steps: Mapping[str, Step]) -> None:
    table = step.declaration
    if step.kind == "history" and isinstance(table, ZipperTable) and table.imported:
        _check_import(step, table, table.imported, steps)
    if isinstance(table, FactTable) and table.void_days is not None:
        for name in step.upstream:
            if name in steps and isinstance(read := steps[name].declaration, SourceTable) and read.keyless:
                raise step.mistake(
                    f"void_days: {name} is keyless, so an edited row looks like a purged one and a new one, and would "
                    "count twice. Give that table a key, or remove void_days."
                )


def _check_import(step: Step, zipper: ZipperTable, imported: Imported, steps: Mapping[str, Step]) -> None:
    copies = [name for name, other in steps.items() if other.kind == "full"]
    if imported.table not in copies:
        raise step.mistake(
            f"import: {imported.table} is not a table of kind full. {suggestion(imported.table, copies)}"
        )
    theirs, file = steps[imported.table].declaration.columns, steps[imported.table].file
    for name in imported.columns:
        if name not in theirs or not str(theirs[name].type).startswith(("date", "timestamp")):
            raise step.mistake(f"import: {file} declares no date or timestamp {name}. {suggestion(name, theirs)}")
    for name in [*zipper.key, *(name for name in zipper.tracked(zipper.columns) if name not in imported.lacks)]:
        if name not in theirs:
            raise step.mistake(
                f"import: {file} has no column {name}. If it has another name there, declare "
                f"`{name}: {{type: {zipper.types[name]}, from: THAT_NAME}}` in that file. "
                "If it was never kept, list it under `import.lacks`."
            )
    for name in zipper.columns.keys() & theirs.keys():
        ours = zipper.columns[name]
        if (theirs[name].type, theirs[name].personal) != (ours.type, ours.personal):
            wanted = f"{ours.type}, and as {'' if ours.personal else 'not '}personal"
            raise step.mistake(f"import: {name} differs in {file}. Declare it there as here: {wanted}.")
