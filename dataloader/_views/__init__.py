"""Live views, which listen to the table."""
