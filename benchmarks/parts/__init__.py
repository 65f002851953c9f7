"""The parts of `make bench`. Each measures some of the targets, and prints a table for each."""
