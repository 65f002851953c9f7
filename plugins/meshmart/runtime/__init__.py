"""Runs steps, once or live."""
