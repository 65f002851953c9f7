"""What is asked when a file can be read in two ways. Each answer has a field, and an option of `meshmart add`."""

from dataclasses import dataclass
from pathlib import Path

from meshmart.core.errors import Quoted, SourceError


@dataclass(frozen=True)
class Answer:
    condition: str | Quoted
    field: str
    option: str


def file_answer(condition: str | Quoted, option: str, value: object, column: str | None = None) -> Answer:
    is_bare = str(value).replace("-", "").isalnum()
    written = str(value) if is_bare else f"'{value}'"
    key = column if column and column.isidentifier() else f"'{column}'"
    field = f"{{{key}: {written}}}" if column else written
    return Answer(condition, f"file: {{{option}: {field}}}", f"--{option.replace('_', '-')} {written}")


def question(path: Path, line: int | None, doubt: list[str | Quoted], *answers: Answer) -> SourceError:
    parts: list[str | Quoted] = [f"{path}{f', line {line}' if line else ''}: ", *doubt]
    for answer in answers:
        parts += [" If ", answer.condition, f", declare `{answer.field}` (with `meshmart add`: `{answer.option}`)."]
    return SourceError(*parts)
