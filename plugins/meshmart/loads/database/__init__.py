"""Reads a table of a database: whole, by cursor, by ranges or from its binlog."""
