"""A zipper's DW table, with one row for each version."""
