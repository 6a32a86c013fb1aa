"""What a job found."""

from __future__ import annotations

import html
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from quench._errors import CheckFailed
from quench._library import Handle, ask, encode, library, parse


class Result(Mapping[str, Any]):
    """The object that the program prints with --json. It prints as the program's summary, and a notebook shows its
    report."""

    def __init__(self, fields: dict[str, Any], summary: str, report: str | None = None) -> None:
        self._fields = fields
        self._summary = summary
        self._report = report

    def __getitem__(self, key: str) -> Any:
        return self._fields[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._fields)

    def __len__(self) -> int:
        return len(self._fields)

    def __repr__(self) -> str:
        return self._summary

    def _repr_html_(self) -> str:
        if self._report is None:
            return f"<pre>{html.escape(self._summary)}</pre>"
        # A frame keeps the report's style from the notebook's.
        return f'<iframe sandbox srcdoc="{html.escape(self._report)}" style="width:100%;height:40em;border:0"></iframe>'


def summarize(command: str, found: Handle, model: str | None = None, output: str | None = None) -> str:
    text: str = ask(library.qn_summarize, encode(command), found, encode(model), encode(output))["text"]
    return text


def result_of(command: str, found: Handle, model: str | None = None, output: str | None = None) -> Result:
    return Result(parse(found), summarize(command, found, model, output).rstrip("\n"))


def checked_result(command: str, found: Handle, model: str, output: str | None, report: str | None) -> Result:
    """Of quantize or verify, which may have written a `report`. Raises CheckFailed unless it is "ok"."""
    result = result_of(command, found, model, output)
    if report and Path(report).is_file():
        result._report = Path(report).read_text("utf-8", errors="replace")
    else:
        result._report = ask(library.qn_render_report, encode(command), found, encode(model))["html"]
    if not result["ok"]:
        raise CheckFailed(result)
    return result
