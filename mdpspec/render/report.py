"""One HTML page that works offline: the spec, its solution to explore, and its graph.

A large model gets a window around its start, so that the page stays small.
"""

import base64
import hashlib
import html
import json
import math
import os
from collections.abc import Iterable
from importlib.resources import files
from string import Template
from typing import Any, TypeAlias

import numpy as np
from pygments import highlight
from pygments.formatters.html import HtmlFormatter
from pygments.lexers import get_lexer_by_name

from mdpspec.core.grid import DIRECTIONS
from mdpspec.core.model import Model
from mdpspec.core.states import States
from mdpspec.experiment.episodes import play
from mdpspec.formats.naming import state_labels
from mdpspec.questions.constraints import optimum_of
from mdpspec.questions.derived import Optimal
from mdpspec.render import REPORT_ENDINGS, display, theme
from mdpspec.render.basemap import BaseMap, blank_states
from mdpspec.render.facets import Dimension, Facets, facets_of
from mdpspec.render.graphs import Drawing, View
from mdpspec.render.playback import captions
from mdpspec.render.subgraph import choice_at
from mdpspec.solvers.textbook import Iterate, iterates
from mdpspec.support.arrays import Array, Ints
from mdpspec.support.diagnostics import counted
from mdpspec.support.storage import ending_of, replacing

MOST_SOURCE = 200_000  # Characters.
COLOURS = ("INK", "MUTED", "RULE", "PAPER", "FLOOR", "BLUE", "ORANGE", "GREEN", "RED")
WINDOW, LINE_WINDOW, MOST_PANELS, MOST_BOARD_CELLS = 32, 400, 32, 3000
MOST_ACTIONS, MOST_CHOICES, MOST_OUTCOMES, ALL_OUTCOMES = 60, 25_000, 8, 80_000
EPISODE_STEPS = 200
EVERY_SWEEP, MOST_SWEEPS = 40, 5000  # Past `EVERY_SWEEP`, they are kept at growing intervals.
SWEEP_WORK = 50_000_000  # Transitions, over all sweeps.

Json: TypeAlias = dict[str, Any]


def save_report(model: Model, path: str | os.PathLike[str], *, seed: int = 0) -> None:
    """Solve a model and write its report. The seed is that of the episode in it."""
    ending_of(path, REPORT_ENDINGS)
    page = _page(optimum_of(model), seed)
    with replacing(path) as scratch:
        scratch.write_bytes(page.encode())


def _page(solution: Optimal, seed: int) -> str:
    model, script = solution.model, _asset("report.js")
    drawing = Drawing(model, View())
    svg = drawing.svg
    data = _script_data(solution, drawing.subgraph.states, seed)
    is_all_shown = "map" in data["board"] and data["board"]["whole"]
    colours = "".join(f"--{name.lower()}: {getattr(theme, name)}; " for name in COLOURS)
    return Template(_asset("report.html")).substitute(
        name=html.escape(theme.short(model.name, 100)),
        style=f":root {{ {colours}}}\n{_asset('report.css')}",
        facts=display.table(_facts(solution)),
        picture="" if is_all_shown else _section("Solution", display.valuation_image(solution)),
        graph=svg[svg.index("<svg") :],
        spec=_section("Spec", _highlighted(model.source.text)) if model.source else "",
        data=json.dumps(data, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c"),
        script=script,
        digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _facts(solution: Optimal) -> list[tuple[str, str]]:
    model, tables = solution.model, solution.model.tables
    counts = len(model.states), len(model.actions), len(tables.target), int((model.start > 0).sum())
    transition = "shared transition" if tables.sharing else "transition"
    size = ", ".join(map(counted, counts, ("state", "action", transition, "start")))
    return [display.headline(solution), ("size", size), *display.facts(model)]


def _highlighted(text: str) -> str:
    shown = text if len(text) <= MOST_SOURCE else f"{text[:MOST_SOURCE]}\n…"
    return highlight(shown, get_lexer_by_name("mdp"), HtmlFormatter(cssclass="spec"))


def _section(heading: str, content: str) -> str:
    return f"<section><h2>{heading}</h2>{content}</section>"


def _asset(name: str) -> str:
    return files(__package__).joinpath("page", name).read_text("utf-8")


def _script_data(solution: Optimal, drawn: Iterable[int], seed: int) -> Json:
    """The JSON for the page's script. `drawn` are the graph's states, which can be clicked too."""
    model = solution.model
    board, episode = _board(model), _episode(solution, seed)
    placed = np.unique([panel["states"] for panel in board["panels"]])
    placed = placed[placed >= 0]
    few = len(model.states) <= MOST_BOARD_CELLS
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


def _board(model: Model) -> Json:
    """The clickable grid of states: the map, or the axes of a heat map."""
    facets = facets_of(model, most=MOST_PANELS)
    shape = facets.panels[0].states.shape
    side = LINE_WINDOW if shape[0] == 1 and facets.x else WINDOW
    if (most := MOST_BOARD_CELLS // math.prod(min(n, side) for n in shape)) < len(facets.panels):
        facets = facets_of(model, most=most)
        shape = facets.panels[0].states.shape
    rows, columns = (
        range(n)[max(0, min(at - side // 2, n - side)) :][:side]
        for at, n in zip(_start_place(model, facets), shape, strict=True)
    )
    panels = [
        {"title": panel.title, "states": panel.states[np.ix_(rows, columns)].tolist()}
        for panel in facets.panels
    ]
    board = {"panels": panels, "held": facets.held, "whole": (len(rows), len(columns)) == shape}
    if facets.x and facets.y:
        return board | {"x": _axis(facets.x, columns), "y": _axis(facets.y, rows)}
    return board | {"map": _map(model, rows, columns)}


def _start_place(model: Model, facets: Facets) -> list[int]:
    probabilities = sum(np.where(p.states >= 0, model.start[p.states], -1) for p in facets.panels)
    return [int(at) for at in np.unravel_index(np.argmax(probabilities), np.shape(probabilities))]


def _axis(axis: Dimension, places: range) -> Json:
    return {"name": axis.name, "labels": [*map(axis.label, places)]}


def _map(model: Model, rows: range, columns: range) -> Json:
    assert model.grid is not None
    basemap = BaseMap(model.grid, model.objective.sign)
    walls = basemap.thin_walls() - (columns.start - 0.5, rows.start - 0.5)
    inside = ((walls >= 0) & (walls <= (len(columns), len(rows)))).all(axis=(1, 2))
    cells = [
        [
            [basemap.colours[r, c].tolist(), basemap.name(r, c), basemap.reward_text(r, c)]
            for c in columns
        ]
        for r in rows
    ]
    return {"cells": cells, "walls": walls[inside].reshape(-1, 4).tolist()}


def _states(solution: Optimal, known: Iterable[int]) -> dict[int, Json]:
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
        scores = np.where(ties[state, offered], np.inf, sign * q[state, offered])
        choices = (
            choice_at(model, row, outcomes)
            for row in rows[np.argsort(-scores, kind="stable")[:actions]]
        )
        found[state] = {
            "value": _json_number(solution.values[state], 9),
            "terminal": bool(tables.terminal[state]),
            "offered": count,
            "actions": [
                {
                    "action": action,
                    "q": _json_number(q[state, action], 9),
                    "best": bool(ties[state, action]),
                    "outcomes": [
                        [to, _json_number(p), _json_number(r), n] for to, p, r, n in edges
                    ],
                }
                for _, action, edges in choices
            ],
        }
    return found


def _episode(solution: Optimal, seed: int) -> Json:
    model, objective = solution.model, solution.model.objective
    steps = min(EPISODE_STEPS, objective.horizon or objective.time_limit or EPISODE_STEPS)
    episode = play(model, solution, seed=seed, steps=steps)
    return {
        "states": [*map(model.index, episode.states)],
        "captions": ["; ".join(lines) for lines in captions(model, episode)],
    }


def _sweeps(model: Model, states: Ints) -> list[Json]:
    tables = model.tables
    work = tables.sharing.flat_size if tables.sharing else len(tables.target)
    most, kept, due = min(MOST_SWEEPS, max(3, SWEEP_WORK // work)), [], 0
    for number, latest in enumerate(iterates(model)):
        if number >= due:
            kept.append(_sweep_data(number, latest, states))
            due = number + 1 if number < EVERY_SWEEP else math.ceil(1.15 * number)
        if number == most:
            break
    if kept[-1]["number"] < number:
        kept.append(_sweep_data(number, latest, states))
    kept[-1]["cut"] = number == most
    return kept


def _sweep_data(number: int, iterate: Iterate, states: Array) -> Json:
    return {
        "number": number,
        "change": _json_number(iterate.change, 3),
        "values": [*map(_json_number, iterate.values[states].tolist())],
        "policy": iterate.policy[states].tolist(),
    }


def _json_number(value: float, digits: int = 6) -> float | str:
    """JSON has no infinity, so that is the text that JavaScript's `Number` reads."""
    if math.isfinite(value):
        return float(f"{value:z.{digits}g}")
    return str(value).replace("inf", "Infinity")
