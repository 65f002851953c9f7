"""Failures that a user can act on. Each is shown as one message, without a traceback."""


class MeshmartError(Exception):
    """Running again does not help until something is changed."""


class DeclarationError(MeshmartError):
    """A mistake in the project's YAML or SQL."""


class SourceError(MeshmartError):
    """The source lacks something, or holds something that cannot be read without guessing."""


class BlockedError(MeshmartError):
    """A guard or a checkpoint held a batch back."""


class ClockError(MeshmartError):
    """A clock disagrees with another, or with the reads that have landed."""


class IdentityError(MeshmartError):
    """A table's history would pass to another project, source or table."""


class UnreachableError(MeshmartError):
    """A database did not answer. This is the one failure that is worth a retry."""


class StaleError(MeshmartError):
    """Loading has stopped, or the source has stopped delivering."""


class DamageError(MeshmartError):
    """Published rows are not those that follow from ODS."""
