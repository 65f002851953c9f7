"""Declares every table of a database, and proposes a star from its foreign keys."""
