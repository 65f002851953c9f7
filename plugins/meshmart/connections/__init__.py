"""Where the sources and the warehouse are, and how a database is reached."""
