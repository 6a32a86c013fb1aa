"""Taking turns, and printing what came of it as Markdown."""

import statistics
from collections.abc import Callable, Mapping

Timer = Callable[[], float]
Figures = list[float]


def take_turns(timers: Mapping[str, Timer], rounds: int) -> dict[str, Figures]:
    """Each round runs every timer once, so that a slow spell of the machine falls on all of them."""
    figures: dict[str, Figures] = {name: [] for name in timers}
    for _ in range(rounds):
        for name, timer in timers.items():
            figures[name].append(timer())
    return figures


def number(value: float) -> str:
    return f"{value:,.{0 if value >= 100 else 1 if value >= 10 else 2}f}"


def spread(figures: Figures) -> str:
    median = number(statistics.median(figures))
    return median if len(figures) == 1 else f"{median} ({number(min(figures))} to {number(max(figures))})"


def ratio(above: Figures, below: Figures) -> str:
    """Round by round."""
    return spread([a / b for a, b in zip(above, below, strict=True)])


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_heading(title: str, *columns: str) -> None:
    print(f"\n### {title}\n")
    print_row(*columns)
    print("|" + "---|" * len(columns))
