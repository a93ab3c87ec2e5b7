"""Messages for the terminal, which no text from a file can steer."""

import sys

from pwgraph._core.errors import printable

USER_ERROR = 2


def described(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename is not None:
        return f"{printable(str(error.filename))}: {error.strerror}."
    return f"not enough memory. {error}".strip() if isinstance(error, MemoryError) else str(error)


def tell(message: str) -> None:
    """Print a line, or several, on standard error."""
    print("pwgraph: " + "\n".join(map(printable, message.split("\n"))), file=sys.stderr)
