"""A policy in plain text: arrows on the map, a table, or rules over ranges."""

import itertools

import numpy as np

from mdpspec.cli.printing import Rounding, say, say_table
from mdpspec.core.domains import show
from mdpspec.core.grid import DIRECTIONS, Grid, arrow, walls_text
from mdpspec.solvers.solution import Solution
from mdpspec.support.arrays import Bools
from mdpspec.support.diagnostics import counted, printable

MOST_ROWS, MOST_COLUMNS = 60, 120
TABLE_ROWS, SAMPLE_ROWS = 16, 10
MAP_DECIMALS, SMALL_MAP = 3, 0.01  # A map of smaller values shows as many significant digits.
MOST_CHANGES, MOST_STAGES = 4, 10_000
MORE = "`--table` prints every state, and `-o FILE.csv` saves them"


def say_policy(
    solution: Solution, rounding: Rounding, step: int | None, ties: bool, table: bool
) -> None:
    """Without a step, a table shows how each state's action changes over the horizon."""
    model, count = solution.model, len(solution.values)
    best = _best_actions(solution, step or 0, ties)
    if model.objective.stages:
        say(f"at step {step or 0}; `--step` shows another")
    if model.grid and len(model.space.slots) == 1 and not table:
        _say_map(solution, model.grid, best, step or 0, rounding)
        return
    if count > TABLE_ROWS and not table:
        from mdpspec.solvers.rules import rules_of

        rules = rules_of(model, best)
        if rules and len(rules) < count / 2:
            for rule in rules:
                say(printable(rule))
            return
    rows = count if table or count <= MOST_ROWS else SAMPLE_ROWS
    actions = [" or ".join(itertools.compress(model.actions, row)) for row in best[:rows].tolist()]
    stages = model.objective.stages or 0
    if step is None and not ties and count <= MOST_ROWS and 1 < stages <= MOST_STAGES:
        actions = _over_time(solution, stages)
    _say_rows(solution, actions, step or 0, rounding)
    if rows < count:
        say(f"and {counted(count - rows, 'more state')}; {MORE}")


def _best_actions(solution: Solution, step: int, ties: bool) -> Bools:
    if ties:
        return solution.ties(step)
    return np.asarray(solution.policy_at(step)[:, None] == np.arange(len(solution.model.actions)))


def _say_rows(solution: Solution, actions: list[str], step: int, rounding: Rounding) -> None:
    model, values = solution.model, solution.values_at(step).tolist()
    header = [*model.space.names, model.objective.value_word, "action"]
    rows = [
        [*map(show, state), rounding.text(value), action or "-"]
        for state, value, action in zip(model.states, values, actions, strict=False)
    ]
    say_table([header, *rows], "<" * len(model.space.names) + "><")


def _over_time(solution: Solution, horizon: int) -> list[str]:
    policies, texts = np.array([solution.policy_at(step) for step in range(horizon)]), []
    for column in policies.T:
        steps = np.flatnonzero(np.diff(column, prepend=-1)).tolist()
        parts = [
            solution.model.actions[column[step]] + f" from step {step}" * (step > 0)
            for step in steps[:MOST_CHANGES]
        ]
        texts.append(", ".join(parts + ["..."] * (len(steps) > MOST_CHANGES)))
    return texts


def _say_map(solution: Solution, grid: Grid, best: Bools, step: int, rounding: Rounding) -> None:
    model, (rows, columns) = solution.model, grid.number.shape
    if rows > MOST_ROWS or 2 * columns > MOST_COLUMNS:
        say(f"the map of {rows:,} x {columns:,} cells is too large to print; {MORE}")
        return
    places = model.space.slots[0].domain.places_at(model.states.column(0)).tolist()
    signs = [arrow(name, "·") if name in DIRECTIONS else f"[{name}]" for name in model.actions]
    marks = [name if 0 < len(name) <= 2 else "*" for name in grid.mark_names]
    arrows = [
        marks[grid.mark.flat[place]] if ends else "".join(itertools.compress(signs, row))
        for place, ends, row in zip(places, model.terminal, best.tolist(), strict=True)
    ]
    coarse = rounding._replace(decimals=min(MAP_DECIMALS, rounding.decimals))
    exact = solution.values_at(step)
    is_small = not (np.isfinite(exact) & (np.abs(exact) >= SMALL_MAP)).any()
    values = [
        rounding.text(x, MAP_DECIMALS) if is_small else coarse.text(x) for x in exact.tolist()
    ]
    if (max(map(len, values)) + 2) * columns <= MOST_COLUMNS:
        say(f"{model.objective.value_word}s, rounded")
        _say_cells(grid, dict(zip(places, values, strict=True)), "  ")
        say()
    say("policy")
    _say_cells(grid, dict(zip(places, arrows, strict=True)), " ")


def _say_cells(grid: Grid, texts: dict[int, str], gap: str) -> None:
    """A wall is `#`, and a cell that no start leads to is `.`."""
    width, columns = max(map(len, texts.values())), grid.number.shape[1]
    for row, numbers in enumerate(grid.number.tolist()):
        cells = [texts.get(row * columns + c, "#" if n < 0 else ".") for c, n in enumerate(numbers)]
        gaps = [gap[1:] + "|" if wall else gap for wall in grid.wall_right[row]]
        line = "".join(f"{cell:>{width}}{after}" for cell, after in zip(cells, gaps, strict=True))
        say("  " + printable(line).rstrip())
        if grid.wall_below[row].any():
            say("  " + walls_text(grid.wall_below[row], width, gap).rstrip())
