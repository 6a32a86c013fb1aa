"""Options as keywords. Their names, types and help all come from the library's table."""

import difflib
import inspect
import os
import textwrap
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

import numpy as np

from quench._errors import InvalidInput
from quench._library import Handle, ask, encode, library

Function = TypeVar("Function", bound=Callable[..., Any])

TABLE: dict[str, dict[str, Any]] = {
    row["name"].replace("-", "_"): row for row in ask(library.qn_options_list)["options"]
}


def _spell(keyword: str, value: object) -> str:
    """As the command line would."""
    if isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    if isinstance(value, str | os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, Mapping):
        value = [f"{pattern}={number}" for pattern, number in value.items()]
    elif hasattr(value, "tolist"):
        value = value.tolist()
    if not isinstance(value, Iterable):
        return str(value)
    items = [str(item) for item in value]
    if any("," in item for item in items):
        raise InvalidInput(f"{keyword}: each item must be one value, without a comma")
    return ",".join(items)


class Options:
    """The keywords of one call. None stands for a keyword that is left out."""

    def __init__(self, command: str | None, keywords: Mapping[str, object]) -> None:
        """Refuses the keywords that the command does not take; without a command, only unknown ones."""
        taken = [keyword for keyword, row in TABLE.items() if command is None or command in row["commands"]]
        self.handle = Handle("options", library.qn_options_create)
        self._given: dict[str, str] = {}
        for keyword, value in keywords.items():
            if keyword not in taken:
                hint = "".join(f"; did you mean {near}?" for near in difflib.get_close_matches(keyword, taken, 1, 0.7))
                raise TypeError(f"{command or 'quench'} has no option {keyword}{hint}")
            if value is not None:
                self.set(keyword, value)

    def set(self, keyword: str, value: object) -> None:
        text = _spell(keyword, value)
        library.qn_options_set(self.handle, encode(TABLE[keyword]["name"]), encode(text))
        self._given[keyword] = text

    def replaced(self, **keywords: object) -> "Options":
        return Options(None, self._given | keywords)

    def given(self, keyword: str) -> str | None:
        return self._given.get(keyword)

    def number(self, keyword: str) -> int:
        """Of a whole number that is given, or else its default, or else 0."""
        return int(self._given.get(keyword) or TABLE[keyword]["default"] or 0)

    def is_on(self, keyword: str) -> bool:
        return self._given.get(keyword) == "true"


def _describe(keyword: str, row: Mapping[str, Any]) -> str:
    choices = "" if row["type"] == "boolean" else "|".join(row["choices"])
    form = " or ".join(part for part in (row["type"] if row["type"] != "choice" else "", choices) if part)
    default = row["default_rule"] or row["default"]
    text = f"{keyword} ({form}): {row['help']}" + (f". Default: {default}" if default else "")
    if len(row["targets"]) < len(TABLE["target"]["choices"]):
        text += f". Only for {', '.join(row['targets'])}"
    return textwrap.fill(text.replace("--", "") + ".", 100, initial_indent=" " * 4, subsequent_indent=" " * 8)


def with_options(command: str) -> Callable[[Function], Function]:
    """Lists the options of the program's command in a function's docstring and in its signature."""

    def decorate(function: Function) -> Function:
        rows = {keyword: row for keyword, row in TABLE.items() if command in row["commands"]}
        lines = [_describe(keyword, row) for keyword, row in rows.items()]
        function.__doc__ = "\n".join([inspect.getdoc(function) or "", "", "Options:", *lines])
        signature = inspect.signature(function)
        own = [parameter for parameter in signature.parameters.values() if parameter.kind != parameter.VAR_KEYWORD]
        others = [keyword for keyword in rows if keyword not in signature.parameters]
        own += [inspect.Parameter(keyword, inspect.Parameter.KEYWORD_ONLY, default=None) for keyword in others]
        function.__dict__["__signature__"] = signature.replace(parameters=own)
        return function

    return decorate
