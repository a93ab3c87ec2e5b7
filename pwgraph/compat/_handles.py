"""Handles. One only remembers a stream, so it needs no GPU."""

import operator


class Handle:
    """What `create_handle` gives. Work that is given a handle runs on its stream."""

    def __init__(self, backend_handle: int | None, ordinal: int | None = None, stream: int | None = None) -> None:
        self.backend_handle = backend_handle
        self.stream = stream


def create_handle() -> Handle:
    """Return a handle on the default stream."""
    return Handle(0, None, 0)


def destroy_handle(handle: Handle) -> None:
    """Destroy a handle, which cannot be used afterwards."""
    checked(handle, "destroy_handle").backend_handle = handle.stream = None


def set_stream(handle: Handle, stream: int) -> None:
    """Set the handle's stream by its raw address, as `torch.cuda.current_stream().cuda_stream` gives it."""
    checked(handle, "set_stream").stream = operator.index(stream)


def get_stream(handle: Handle) -> int | None:
    """Return the raw address of the handle's stream."""
    return checked(handle, "get_stream").stream


def checked(handle: object, function: str) -> Handle:
    if not isinstance(handle, Handle):
        raise TypeError(f"{function}: expected a handle from create_handle(), got {type(handle).__name__}.")
    return handle
