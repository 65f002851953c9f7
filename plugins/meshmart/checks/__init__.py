"""Checks that staged rows pass before they are published."""
