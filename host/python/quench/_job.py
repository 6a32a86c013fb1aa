"""One call of a job: its device, the Python functions that it calls back, and the signals that stop it."""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any, Self

from quench._errors import Error, Stopped
from quench._library import OK, STOPPED, Handle, Listener, library, parse
from quench._options import Options
from quench._progress import Progress
from quench._runtime import announce_runtime
from quench._signals import Signals


class Job:
    """A context manager, whose end releases the device and the data."""

    def __init__(self, options: Options, quiet: bool) -> None:
        self.options = options
        self.progress = Progress(quiet)
        self.cleanup = ExitStack()
        self._callbacks: list[object] = []  # the library holds only their addresses
        self._failure: BaseException | None = None
        self._context: Handle | None = None
        self._signals = Signals(self._stop)

    def __enter__(self) -> Self:
        self.cleanup.enter_context(self._signals)
        return self

    def __exit__(self, *_exception: object) -> None:
        self.progress.close()
        self.cleanup.close()
        self._callbacks.clear()

    def callback(self, prototype: Any, function: Callable[..., None]) -> Any:
        """A C function that calls this one without the `user` argument. An exception ends the job."""

        def guarded(*arguments: object) -> int:
            if self._failure is not None:
                return STOPPED
            try:
                try:
                    self._signals.is_in_callback = True
                    function(*arguments[:-1])
                finally:
                    self._signals.is_in_callback = False
            except BaseException as failure:
                self._failure = failure
                self._stop()
                return STOPPED
            return OK

        self._callbacks.append(prototype(guarded))
        return self._callbacks[-1]

    def make(self, kind: str, function: Any, *arguments: object) -> Handle:
        """A handle that lasts as long as the job. If a callback has raised an exception meanwhile, so does this."""
        try:
            handle = Handle(kind, function, *arguments)
        except Error:
            if self._failure is None:
                raise
        if self._failure is not None:
            raise self._failure
        self.cleanup.callback(handle.close)
        return handle

    def run(self, kind: str, function: Any, *arguments: object) -> Handle:
        """Opens the device, and calls a job of the library, with the options after the given arguments."""
        announce_runtime()
        listener = self.callback(Listener, lambda event: self.progress.show(parse(event)))
        with self._signals.held_back():
            self._context = self.make("context", library.qn_context_create, self.options.handle, listener, None)
            if self._signals.has_come:
                self._stop()
            try:
                return self.make(kind, function, self._context, *arguments, self.options.handle)
            except Stopped as error:
                self.progress.note(str(error))  # it names the checkpoint
                raise

    def _stop(self) -> None:
        if self._context is not None:
            library.qn_context_stop(self._context)
