"""Writes the package's type stub of each command's options, from the library's own table.

usage: write_keywords.py LIBRARY STUB
"""

import ctypes
import json
import sys
from pathlib import Path
from typing import Any

HEAD = '''"""Written by write_keywords.py from the library's table of options."""

import os
from collections.abc import Mapping, Sequence
from typing import Literal, TypedDict
'''

TYPES = {
    "boolean": "bool",
    "integer": "int",
    "real": "float",
    "size": "int | Sequence[int] | str",
    "per-channel": "float | Sequence[float] | str",
    "text": "str",
    "file": "str | os.PathLike[str]",
    "folder": "str | os.PathLike[str]",
    "list": "Sequence[str]",
    "patterns": "Sequence[str]",
    "mapping": "Mapping[str, int] | str",
}
# These take a function too, and so are parameters of their own.
PARAMETERS = {("quantize", "loss"), ("train", "loss")}


def list_options(path: str) -> list[dict[str, Any]]:
    library, result = ctypes.CDLL(path), ctypes.c_void_p()
    library.qn_result_json.restype = ctypes.c_char_p
    if library.qn_options_list(ctypes.byref(result)) != 0:
        raise MemoryError
    options: list[dict[str, Any]] = json.loads(library.qn_result_json(result))["options"]
    return options


def annotation(option: dict[str, Any]) -> str:
    types = [] if option["type"] == "choice" else [TYPES[option["type"]]]
    if option["choices"] and option["type"] != "boolean":
        types.append(f"Literal{json.dumps(option['choices'])}")
    return " | ".join([*types, "None"])


def main() -> None:
    options = list_options(sys.argv[1])
    lines = [HEAD]
    for command in sorted({command for option in options for command in option["commands"]}):
        lines.append(f"class {command.title()}(TypedDict, total=False):")
        for option in options:
            if command in option["commands"] and (command, option["name"]) not in PARAMETERS:
                lines.append(f"    {option['name'].replace('-', '_')}: {annotation(option)}")
                lines.append(f"    {json.dumps(option['help'].replace('--', ''))}")
        lines.append("")
    Path(sys.argv[2]).write_text("\n".join(lines))


if __name__ == "__main__":
    main()
