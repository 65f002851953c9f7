"""What the parts share: a place to work, measurements, the peers, equal rows, and tables of results."""
