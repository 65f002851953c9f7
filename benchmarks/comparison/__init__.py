"""What it takes to compare tools: a place to work, the peers, equal rows, and tables of results."""
