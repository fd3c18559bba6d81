"""Errors that a user can act on."""


class TrainwreckError(Exception):
    """The job could not be done. The message names the cause and, where there is one, the remedy."""


class BundleError(TrainwreckError):
    """A bundle is damaged, unsafe or too new to open."""


class UnreadableError(TrainwreckError):
    """A file is not text, or its compression is damaged."""


def describe(error: BaseException) -> str:
    """An error as a short phrase, without Python's errno decoration."""
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return str(error) or type(error).__name__
