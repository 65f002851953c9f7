"""The work that keeps one table current."""
