"""A retail warehouse that stays right whatever is rerun."""
