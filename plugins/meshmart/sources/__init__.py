"""Where rows come from. Sources are only ever read."""
