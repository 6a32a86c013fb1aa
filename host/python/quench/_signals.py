"""Holding Ctrl-C back until a job has saved its checkpoint."""

import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from types import FrameType
from typing import Any, Self

_wakeup_pipes: set[int] = set()


def _forget_wakeup_pipe() -> None:
    """The signals of a forked process are its own."""
    if _wakeup_pipes:
        signal.set_wakeup_fd(-1)
        _wakeup_pipes.clear()


os.register_at_fork(after_in_child=_forget_wakeup_pipe)


class Signals:
    """A context manager for the whole of a job. It begins before a loader forks its workers, which inherit the handler:
    a terminal sends Ctrl-C to them too, and they must outlive it for the step to end."""

    def __init__(self, stop: Callable[[], None]) -> None:
        self.is_in_callback = False
        self._stop = stop
        self._process = os.getpid()
        self._earlier: dict[int, Any] = {}
        self._holds_back = False
        self._held: int | None = None

    def __enter__(self) -> Self:
        """Only the main thread may have handlers. A program that handles SIGTERM or SIGHUP itself is left to it."""
        if threading.current_thread() is threading.main_thread():
            numbers = [n for n in (signal.SIGTERM, signal.SIGHUP) if signal.getsignal(n) == signal.SIG_DFL]
            if signal.getsignal(signal.SIGINT) not in (signal.SIG_IGN, None):
                numbers.append(signal.SIGINT)
            self._earlier = {number: signal.signal(number, self._handle) for number in numbers}
        return self

    def __exit__(self, *_exception: object) -> None:
        for number, handler in self._earlier.items():
            if signal.getsignal(number) == self._handle:
                signal.signal(number, handler)

    @property
    def has_come(self) -> bool:
        return self._held is not None

    @contextmanager
    def held_back(self) -> Iterator[None]:
        """A signal asks the job to stop, and has its usual effect at the end."""
        self._holds_back = True
        try:
            with self._watching():
                yield
        finally:
            self._holds_back = False
            if self._held is not None:
                self._pass_on(self._held, None)

    def _handle(self, number: int, frame: FrameType | None) -> None:
        if os.getpid() != self._process:
            if number != signal.SIGINT:
                self._pass_on(number, frame)
        elif not self._holds_back:
            self._pass_on(number, frame)
        elif self._held == number == signal.SIGINT and self.is_in_callback:  # which may be stuck
            self._held = None
            raise KeyboardInterrupt
        else:
            self._held = number
            self._stop()

    def _pass_on(self, number: int, frame: FrameType | None) -> None:
        if callable(self._earlier[number]):
            self._earlier[number](number, frame)
        else:
            signal.signal(number, signal.SIG_DFL)
            signal.raise_signal(number)

    @contextmanager
    def _watching(self) -> Iterator[None]:
        """Python runs a handler only once the library calls back, which can take long. A thread hears of it at once."""
        if not self._earlier:
            yield
            return
        reading, writing = os.pipe()
        os.set_blocking(writing, False)
        earlier = signal.set_wakeup_fd(writing)
        _wakeup_pipes.add(writing)
        watcher = threading.Thread(target=self._watch, args=(reading, earlier), daemon=True)
        watcher.start()
        try:
            yield
        finally:
            signal.set_wakeup_fd(earlier)
            _wakeup_pipes.discard(writing)
            os.write(writing, b"\0")  # closing would not do, since workers have the pipe too
            watcher.join()
            os.close(reading)
            os.close(writing)

    def _watch(self, pipe: int, earlier_pipe: int) -> None:
        while (byte := os.read(pipe, 1)) != b"\0":
            if byte[0] in self._earlier:
                self._stop()
            elif earlier_pipe >= 0:  # such as an event loop's
                with suppress(OSError):
                    os.write(earlier_pipe, byte)
