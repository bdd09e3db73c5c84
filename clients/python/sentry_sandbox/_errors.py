"""What the client raises, besides OSError for a guest's file and TimeoutError for a wait."""
from typing import Any

# The box protocol's error codes.
SYSTEM, NOT_STARTED, NO_COMMAND, PAUSED, ENDED = 1, 2, 3, 4, 5


class SandboxError(Exception):
    """The box could not be made, or refused a request. `code` and `data` are the protocol's, if it sent them."""

    def __init__(self, message: str, code: int | None = None, data: dict[str, Any] | None = None) -> None:
        super().__init__(message)
        self.code = code
        self.data = data or {}


class SandboxNotFoundError(SandboxError):
    """The box has ended, or there never was one of that name."""


class NotRunnable(SandboxError):
    """A program is missing or cannot be run. `run` turns this into a result, as a shell does."""
