"""Why facts of finished dates changed."""
