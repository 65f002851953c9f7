"""The parts of `make bench`. Each is a function that takes the Workbench and prints tables."""
