"""The state of each item, with no task, timer or I/O."""
