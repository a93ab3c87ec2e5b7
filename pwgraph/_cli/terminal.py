"""Messages for the terminal, which no text from a file can steer."""

import sys

USER_ERROR = 2


def printable(text: str) -> str:
    """With control and invisible characters, newlines too, written as escapes."""
    return "".join(character if character.isprintable() else repr(character)[1:-1] for character in text)


def described(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename is not None:
        return f"{printable(str(error.filename))}: {error.strerror}."
    return f"not enough memory. {error}".strip() if isinstance(error, MemoryError) else str(error)


def tell(message: str) -> None:
    """A line, or several, on standard error."""
    print("pwgraph: " + "\n".join(map(printable, message.split("\n"))), file=sys.stderr)
