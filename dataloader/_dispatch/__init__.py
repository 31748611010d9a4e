"""A batch's life, from its first item to the end of its last call."""
