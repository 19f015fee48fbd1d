"""Faults in what the user gave. Their messages name the file, the value found and the fix."""


class TbdaskError(Exception):
    """Shown to the user as a message, never as a traceback."""


class UsageError(TbdaskError):
    """The command cannot start."""


class ScanError(TbdaskError):
    """One scan cannot be processed. The others go on."""
