"""The exceptions: one for each status of the library, and one for a check that fails."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from quench._result import Result


class Error(Exception):
    """The base of quench's exceptions."""

    def __init_subclass__(cls) -> None:
        if cls.__module__ == __name__:
            cls.__module__ = "quench"  # as tracebacks should name them


class InvalidInput(Error, ValueError):
    """A bad argument, or a file that is missing, malformed or inconsistent."""


class Unsupported(Error):
    """Valid input that quench cannot handle."""


class SystemFailure(Error, OSError):
    """The operating system failed, as on a full disk."""


class OutOfMemory(Error, MemoryError):
    """On the host or on the device."""


class DeviceFailure(Error):
    """The device is absent or failed."""


class Diverged(Error):
    """Training produced values that are not finite."""


class Stopped(Error):
    """A signal stopped the job, and the program's own handler for it raised nothing."""


class CheckFailed(Error):
    """The job ran to its end, but the gate or a check failed. `result` says which, and where the files went."""

    def __init__(self, result: Result) -> None:
        super().__init__(result)
        self.result = result

    def __str__(self) -> str:
        return f"\n{self.result}"


BY_STATUS: dict[int, type[Error]] = {
    1: InvalidInput,
    2: Unsupported,
    3: SystemFailure,
    4: OutOfMemory,
    5: DeviceFailure,
    6: Diverged,
    7: Stopped,
}
