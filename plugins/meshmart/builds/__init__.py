"""ODS → DW and DM. `registry` has the build of each kind of table, and `base.Build.run` is the way of a batch."""
