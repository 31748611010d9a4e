"""A long run against a source that misbehaves, with every answer checked. See `__main__`."""
