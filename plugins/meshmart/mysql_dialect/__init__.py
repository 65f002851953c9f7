"""What a user's SQL means: the accepted part of MySQL 8.4, with a form of it for each engine."""

MEANING = 1
"""Raised when the same SQL comes to give other results, so that the next run computes its table again."""
