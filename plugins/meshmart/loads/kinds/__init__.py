"""The load kinds."""
