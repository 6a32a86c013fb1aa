"""The models' folder, and the table of figures that the tests leave behind."""

import os
from pathlib import Path

import pytest

from locations import BUILD

FIGURES: dict[str, dict[str, str]] = {}


@pytest.fixture(scope="session")
def folder() -> Path:
    return Path(os.environ.get("QUENCH_PRETRAINED") or BUILD / "pretrained")


@pytest.fixture
def figures(name: str) -> dict[str, str]:
    """This model's column of the table."""
    return FIGURES.setdefault(name, {})


def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter) -> None:
    rows = dict.fromkeys(row for column in FIGURES.values() for row in column)
    terminalreporter.write_line(f"| | {' | '.join(FIGURES)} |\n|---|{'---|' * len(FIGURES)}")
    for row in rows:
        terminalreporter.write_line(f"| {row} | {' | '.join(column.get(row, '') for column in FIGURES.values())} |")
