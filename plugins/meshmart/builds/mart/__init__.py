"""A dimension or a mart: the result of one SELECT."""
