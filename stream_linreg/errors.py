"""Failures that users can act on. The command line prints their message and no traceback."""


class StreamLinregError(Exception):
    """The job failed; the message names the cause and the remedy. Exit status 1."""


class SettingsError(StreamLinregError, ValueError):
    """Wrong usage, or settings that do not fit each other or the saved model. Exit status 2."""


class InputError(StreamLinregError, ValueError):
    """The input as a whole cannot be read, or is ambiguous."""


class DivergedError(StreamLinregError):
    """A user's own α blew the model up. The engine's state must not be saved after this."""
