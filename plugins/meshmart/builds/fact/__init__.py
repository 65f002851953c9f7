"""A fact: a stream, joined to the masters of its time."""
