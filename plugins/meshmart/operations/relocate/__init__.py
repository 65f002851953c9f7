"""Renames or drops a table, with its history, its state and its files."""
