"""MESHJOIN alone. Every measured process imports this file, so it imports nothing."""
