"""Failures that a user can act on. Each is shown as one message, without a traceback."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Self

MASK = "•••"
_WITHHELD = "Its text is withheld, as it may quote a personal value."


@dataclass(frozen=True)
class Quoted:
    """A part of a message that comes from rows: a cell, a line, a would-be heading or a database's own text."""

    text: str = field(repr=False)
    instead: str = MASK

    def __str__(self) -> str:
        return self.instead


def database_text(text: str, kind: str) -> Quoted:
    return Quoted(text, f"{kind}. {_WITHHELD}")


class MeshmartError(Exception):
    """Running again does not help until something is changed.

    Its arguments are the parts of its message. The quoted ones are left out until `quoting` allows them.
    """

    answered_by: str | None = None
    """Whose own answer the message passes on. Such an answer comes without a remedy."""

    @classmethod
    def answer(cls, by: str, text: str | Quoted) -> Self:
        error = cls(f"The {by} answered: ", text)
        error.answered_by = by
        return error

    def __str__(self) -> str:
        return "".join(map(str, self.args))

    @property
    def is_withheld(self) -> bool:
        return any(isinstance(part, Quoted) for part in self.args)

    def reveal(self) -> None:
        self.args = tuple(part.text if isinstance(part, Quoted) else part for part in self.args)


class UnexpectedError(Exception):
    """Stands for a library's error or a fault of ours, with its traceback but without its text."""


@contextmanager
def quoting(is_allowed: bool) -> Iterator[None]:
    """Around work on rows. Unless they are known not to be personal, no error takes a value or a cause out of it."""
    try:
        try:
            yield
        except Exception as error:
            if is_allowed or isinstance(error, MeshmartError | UnexpectedError | OSError | MemoryError):
                raise
            raise UnexpectedError(f"{type(error).__name__}. {_WITHHELD}").with_traceback(error.__traceback__) from None
    except BaseException as error:
        if not is_allowed:
            error.__cause__ = error.__context__ = None
        elif isinstance(error, MeshmartError):
            error.reveal()
        raise


class DeclarationError(MeshmartError):
    """A mistake in the project's YAML or SQL."""


class FormError(MeshmartError):
    """A run was asked for something that it cannot honour."""


class SourceError(MeshmartError):
    """The source lacks something, or holds something that cannot be read without guessing."""


class BlockedError(MeshmartError):
    """A guard or a checkpoint held a batch back."""


class ClockError(MeshmartError):
    """A clock disagrees with another, or with the reads that have landed."""


class IdentityError(MeshmartError):
    """A table's history would pass to another project, source or table."""


class RenamedError(IdentityError):
    """The project was read before `rename` or `drop` took one of its tables away."""


class UnreachableError(MeshmartError):
    """A database did not answer. This is the one failure that is worth a retry."""


class StaleError(MeshmartError):
    """Loading has stopped, or the source has stopped delivering."""


class DamageError(MeshmartError):
    """Published rows are not those that follow from ODS."""
