"""What the report's script needs: a board of states, their actions, an episode and the sweeps.

A large model gets a window around its start, so that the page stays small.
"""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from mdpspec.agents.episodes import play
from mdpspec.arrays import Array, Ints
from mdpspec.formats.naming import state_labels
from mdpspec.grid import DIRECTIONS
from mdpspec.model import Model
from mdpspec.render import theme
from mdpspec.render.excerpts import choice_at
from mdpspec.render.panels import Axis, Sheet, sheet_of
from mdpspec.render.playback import captions
from mdpspec.render.scenery import Scenery, blank_states
from mdpspec.solvers.solution import Solution
from mdpspec.solvers.teaching import iterates
from mdpspec.states import States

WINDOW, LINE_WINDOW, MOST_PANELS, MOST_CELLS = 32, 400, 32, 3000
MOST_ACTIONS, MOST_CHOICES, MOST_OUTCOMES, ALL_OUTCOMES = 60, 25_000, 8, 80_000
EPISODE_STEPS = 200
EVERY_SWEEP, MOST_SWEEPS = 40, 5000  # Later sweeps are kept ever more thinly.
SWEEP_WORK = 50_000_000  # Transitions, over all sweeps.


def report_data(solution: Solution, drawn: Iterable[int], seed: int) -> dict[str, Any]:
    """`drawn` are the states of the graph, which can be clicked as well."""
    model = solution.model
    board, episode = _board(model), _episode(solution, seed)
    placed = np.unique([panel["states"] for panel in board["panels"]])
    placed = placed[placed >= 0]
    few = len(model.states) <= MOST_CELLS
    known = (
        range(len(model.states)) if few else sorted({*placed.tolist(), *drawn, *episode["states"]})
    )
    states = _states(solution, known)
    targets = {
        o[0] for s in states.values() for a in s["actions"] for o in a["outcomes"] if o[0] >= 0
    }
    named = sorted({*targets, *states})
    labels = state_labels(States(model.space, model.states.keys[named]))
    coloured = placed[~blank_states(model)[placed]]
    return {
        "words": {
            "value": theme.value_word(model),
            "reward": model.objective.reward_word,
            "when": " at step 0" * bool(model.objective.stages),
        },
        "ramp": [*map(theme.channels, theme.RAMP)],
        "decimals": theme.decimals_for(solution.values[coloured]),
        "actions": [[theme.short(name), DIRECTIONS.get(name)] for name in model.actions],
        "board": board,
        "labels": {
            state: theme.short(label, 200) if model.space.slots else "the only state"
            for state, label in zip(named, labels, strict=True)
        },
        "states": states,
        "episode": episode,
        "coloured": coloured.tolist(),
        "sweeps": _sweeps(model, coloured),
    }


def _board(model: Model) -> dict[str, Any]:
    sheet = sheet_of(model, most=MOST_PANELS)
    shape = sheet.panels[0].states.shape
    side = LINE_WINDOW if shape[0] == 1 and sheet.x else WINDOW
    if (most := MOST_CELLS // math.prod(min(n, side) for n in shape)) < len(sheet.panels):
        sheet = sheet_of(model, most=most)
        shape = sheet.panels[0].states.shape
    rows, columns = (
        range(n)[max(0, min(at - side // 2, n - side)) :][:side]
        for at, n in zip(_start_place(model, sheet), shape, strict=True)
    )
    panels = [
        {"title": panel.title, "states": panel.states[np.ix_(rows, columns)].tolist()}
        for panel in sheet.panels
    ]
    board = {"panels": panels, "held": sheet.held, "whole": (len(rows), len(columns)) == shape}
    if sheet.x and sheet.y:
        return board | {"x": _axis(sheet.x, columns), "y": _axis(sheet.y, rows)}
    return board | {"map": _map(model, rows, columns)}


def _start_place(model: Model, sheet: Sheet) -> list[int]:
    chances = sum(np.where(p.states >= 0, model.start[p.states], -1) for p in sheet.panels)
    return [int(at) for at in np.unravel_index(np.argmax(chances), np.shape(chances))]


def _axis(axis: Axis, places: range) -> dict[str, Any]:
    return {"name": axis.name, "labels": [*map(axis.label, places)]}


def _map(model: Model, rows: range, columns: range) -> dict[str, Any]:
    assert model.grid is not None
    scenery = Scenery(model.grid, model.objective.sign)
    walls = scenery.thin_walls() - (columns.start - 0.5, rows.start - 0.5)
    inside = ((walls >= 0) & (walls <= (len(columns), len(rows)))).all(axis=(1, 2))
    cells = [
        [
            [scenery.colours[r, c].tolist(), scenery.name(r, c), scenery.payment(r, c)]
            for c in columns
        ]
        for r in rows
    ]
    return {"cells": cells, "walls": walls[inside].reshape(-1, 4).tolist()}


def _states(solution: Solution, known: Iterable[int]) -> dict[int, dict[str, Any]]:
    """Each state's best actions, best first, with their likeliest outcomes."""
    model, tables, known = solution.model, solution.model.tables, list(known)
    q, ties, sign = solution.q, solution.ties(), model.objective.sign
    counts = np.diff(tables.first_choice)[known]
    actions = MOST_ACTIONS if counts.sum() <= MOST_CHOICES else max(4, MOST_CHOICES // len(known))
    outcomes = int(
        np.clip(ALL_OUTCOMES // max(1, counts.clip(max=actions).sum()), 4, MOST_OUTCOMES)
    )
    found = {}
    for state, count in zip(known, counts.tolist(), strict=True):
        rows = np.array(tables.choices(state), np.int64)
        offered = tables.action[rows]
        worth = np.where(ties[state, offered], np.inf, sign * q[state, offered])
        choices = (
            choice_at(model, row, outcomes)
            for row in rows[np.argsort(-worth, kind="stable")[:actions]]
        )
        found[state] = {
            "value": _figure(solution.values[state], 9),
            "terminal": bool(tables.terminal[state]),
            "offered": count,
            "actions": [
                {
                    "action": action,
                    "q": _figure(q[state, action], 9),
                    "best": bool(ties[state, action]),
                    "outcomes": [[to, _figure(p), _figure(r), n] for to, p, r, n in edges],
                }
                for _, action, edges in choices
            ],
        }
    return found


def _episode(solution: Solution, seed: int) -> dict[str, Any]:
    model, objective = solution.model, solution.model.objective
    steps = min(EPISODE_STEPS, objective.horizon or objective.time_limit or EPISODE_STEPS)
    episode = play(model, solution, seed=seed, steps=steps)
    return {
        "states": [*map(model.index, episode.states)],
        "captions": ["; ".join(lines) for lines in captions(model, episode)],
    }


def _sweeps(model: Model, states: Ints) -> list[dict[str, Any]]:
    most, kept, due = min(MOST_SWEEPS, max(3, SWEEP_WORK // len(model.tables.target))), [], 0
    for number, latest in enumerate(iterates(model)):
        if number >= due:
            kept.append(_sweep(number, latest, states))
            due = number + 1 if number < EVERY_SWEEP else math.ceil(1.15 * number)
        if number == most:
            break
    if kept[-1]["number"] < number:
        kept.append(_sweep(number, latest, states))
    kept[-1]["cut"] = number == most
    return kept


def _sweep(number: int, iterate: Any, states: Array) -> dict[str, Any]:
    return {
        "number": number,
        "change": _figure(iterate.change, 3),
        "values": [*map(_figure, iterate.values[states].tolist())],
        "policy": iterate.policy[states].tolist(),
    }


def _figure(value: float, digits: int = 6) -> float | str:
    """JSON has no infinity, so that is the text that JavaScript's `Number` reads."""
    if math.isfinite(value):
        return float(f"{value:z.{digits}g}")
    return str(value).replace("inf", "Infinity")
