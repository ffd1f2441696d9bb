"""Reading files as tables."""
