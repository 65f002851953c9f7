"""What the warehouse knows about itself, kept in its meta_* tables."""
