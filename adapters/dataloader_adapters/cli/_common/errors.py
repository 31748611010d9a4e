"""Failures that the user sees as one line, with no traceback."""


class CommandError(Exception):
    """The command could not do its work."""

    exit_status = 1


class UsageError(CommandError):
    """The command was typed wrongly."""

    exit_status = 2
