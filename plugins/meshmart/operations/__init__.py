"""What a user does to a warehouse besides loading it."""
