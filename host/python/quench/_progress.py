"""Notes and progress, on standard error: bars if tqdm is installed and someone watches, or else a few lines."""

import inspect
import itertools
import sys
import time
import traceback
import warnings
from collections.abc import Mapping
from typing import Any

_SECONDS_BETWEEN_LINES = 5


def warn(message: str) -> None:
    """From the user's line that called the package."""
    modules = (frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_stack(inspect.currentframe()))
    own = itertools.takewhile(lambda name: name.startswith("quench."), modules)
    warnings.warn(message, stacklevel=1 + len(list(own)))


def _find_bar_class() -> Any:
    if not ("ipykernel" in sys.modules or (sys.stderr and sys.stderr.isatty())):
        return None
    try:
        from tqdm.auto import tqdm
    except ImportError:
        return None
    return tqdm


class Progress:
    def __init__(self, quiet: bool) -> None:
        self._quiet = quiet
        self._bar_class: Any = None if quiet else _find_bar_class()
        self._bar: Any = None
        self._stage = ""
        self._last_line = time.monotonic()

    def show(self, event: Mapping[str, Any]) -> None:
        if event["kind"] == "note" and event["warning"]:
            warn(event["message"])
        elif event["kind"] == "note":
            self.note(event["message"])
        elif self._bar_class:
            self._move_bar(event)
        else:
            self._log(event)

    def note(self, message: str) -> None:
        if not self._quiet:
            self.close()
            print(message, file=sys.stderr)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
        self._bar = None

    def _move_bar(self, event: Mapping[str, Any]) -> None:
        done, stage = event["done"], f"{event['stage']} on {event['device']}"
        if self._bar is None or stage != self._stage or done < self._bar.n:
            self.close()
            self._stage = stage
            self._bar = self._bar_class(desc=stage, total=event["total"], unit=f" {event['unit']}", leave=False)
        if event["loss"] is not None:
            self._bar.set_postfix_str(f"loss {event['loss']:.4f}", refresh=False)
        self._bar.update(done - self._bar.n)

    def _log(self, event: Mapping[str, Any]) -> None:
        if event["done"] < event["total"] and time.monotonic() - self._last_line < _SECONDS_BETWEEN_LINES:
            return
        self._last_line = time.monotonic()
        loss = "" if event["loss"] is None else f", loss {event['loss']:.4f}"
        self.note(f"{event['stage']} on {event['device']}: {event['done']}/{event['total']} {event['unit']}{loss}")
