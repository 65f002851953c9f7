"""What a row's deletion in the source means for a fact: a void, a purge, or a question."""
