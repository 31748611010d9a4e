"""A loader's use of a store: it listens to the table, and is a stage before admission."""
