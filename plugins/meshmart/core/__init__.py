"""What every layer uses: errors, column types, business time and SQL templates."""
