"""Source → ODS. `load.land` takes a table's reads from its reader, and hands each to its kind."""
