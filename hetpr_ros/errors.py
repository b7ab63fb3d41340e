"""The one exception that entry points catch."""


class HetprError(Exception):
    """Bad input or settings. The message is one line that names the cause and the remedy."""


def one_line(error: BaseException) -> str:
    """Return a library's error as text that fits into one of our messages."""
    return " ".join(str(error).split()).rstrip(".") or type(error).__name__
