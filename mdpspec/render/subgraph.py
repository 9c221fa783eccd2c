"""The part of a model's transition graph that goes into a drawing.

A drawing has a budget of edges. A model that exceeds it is searched breadth first from one state,
until the budget is spent.
"""

from bisect import bisect_right
from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mdpspec.core.model import ActionLike, Model, StateLike
from mdpspec.formats.naming import state_label
from mdpspec.render import theme
from mdpspec.render.basemap import has_map
from mdpspec.support.arrays import Bools, Ints, gather
from mdpspec.support.diagnostics import counted, error

EDGES, MAP_EDGES, MOST_EDGES = 100, 600, 1500
OUTCOMES = 6  # The most drawn for an action whose outcomes do not all fit.
END, REST = -1, -2  # Targets that are not states: the episode's end, and the outcomes left out.


class Edge(NamedTuple):
    target: int
    probability: float
    reward: float  # In the user's sign.
    outcome_count: int = 1  # More for an edge to `REST`.


class StateAction(NamedTuple):
    state: int
    action: int
    edges: list[Edge]


class Subgraph(NamedTuple):
    model: Model
    states: list[int]
    choices: list[StateAction]
    frontier: set[int]  # States whose own actions are left out.
    title: str
    note: str  # What had to be left out for lack of room, if anything.


class View(NamedTuple):
    """What the user asks to see."""

    policy: object = None  # "optimal", or anything that `evaluate` takes.
    actions: Sequence[ActionLike] | str = ()
    around: StateLike | None = None
    depth: int | None = None
    edges: int | None = None
    step: int = 0

    @property
    def action_list(self) -> Sequence[ActionLike]:
        return [self.actions] if isinstance(self.actions, str) else self.actions

    @property
    def is_local(self) -> bool:
        return self.around is not None or self.depth is not None


def subgraph_of(model: Model, view: View, budget: int | None = None, steps: int = 0) -> Subgraph:
    """`budget` and `steps` take the place of the defaults, for a model that does not fit."""
    budget = view.edges or budget or (MAP_EDGES if has_map(model) else EDGES)
    if not 1 <= budget <= MOST_EDGES:
        hint = "GraphML takes a larger graph"
        raise error(f"a drawing holds from 1 to {MOST_EDGES:,} edges", hint=hint)
    wanted, tables = _wanted(model, view), model.as_written.tables
    rows = np.flatnonzero(wanted)
    is_small = len(rows) <= budget and len(model.states) <= 2 * budget
    if not view.is_local and is_small and _lengths(model, rows).sum() <= budget:
        choices = [choice_at(model, int(row), budget) for row in rows]
        states = list(range(len(model.states)))
        return Subgraph(model, states, choices, set(), _title(model, view), "")
    centre, depth = _centre_and_depth(model, view)
    choices, expanded, shortened = _breadth_first(model, wanted, centre, steps or depth, budget)
    states = sorted({centre} | {e.target for c in choices for e in c.edges if e.target >= 0})
    frontier = {state for state in states if state not in expanded and tables.choices(state)}
    where, note = theme.short(state_label(model.states, centre), 70), ""
    title = _title(model, view) + f", around {where}" * view.is_local
    if shortened or not view.is_local:
        whole = f"{counted(len(model.states), 'state')} and {_size(model, rows)}"
        subject = "this neighbourhood is" if view.is_local else f"{whole} are"
        offered = int(wanted[tables.choices(centre)].sum())
        where = where if model.space.slots else "state"
        where += f", with {len(choices)} of its {offered:,} actions" * (0 < len(choices) < offered)
        centred = f"around {'the start ' * (view.around is None)}{where}"
        note = f"{subject} too much to draw; this shows {counted(len(states), 'state')} {centred}"
    return Subgraph(model, states, choices, frontier, title, note)


def kept_choices(model: Model, view: View) -> tuple[Bools, Bools]:
    """For each choice and each state, whether the view keeps it given any number of edges."""
    wanted, tables = _wanted(model, view), model.as_written.flat_tables
    near = np.full(tables.state_count + 1, not view.is_local)
    if view.is_local:
        centre, depth = _centre_and_depth(model, view)
        frontier, kept = np.array([centre]), np.zeros(len(wanted), bool)
        near[[centre, -1]] = True
        while len(frontier) and (depth := depth - 1) >= 0:
            rows = gather(tables.first_choice, frontier)[0]
            kept[rows := rows[wanted[rows]]] = True
            targets = tables.target[gather(tables.first_transition, rows)[0]]
            near[frontier := np.unique(targets[~near[targets]])] = True
        wanted = kept
    return wanted, near[:-1]


def _centre_and_depth(model: Model, view: View) -> tuple[int, int]:
    """The state to begin at, and how many steps to go."""
    centre = int(model.start.argmax()) if view.around is None else model.index(view.around)
    if view.depth is None:
        return centre, 1 if view.is_local else len(model.states)
    return centre, view.depth


def _wanted(model: Model, view: View) -> Bools:
    """For each choice, whether the view keeps it."""
    tables = model.as_written.tables
    wanted = np.ones(len(tables.action), bool)
    if view.actions:
        wanted &= np.isin(tables.action, [n for a in view.action_list for n in _numbers(model, a)])
    if view.policy is not None:
        from mdpspec.render.overlay import policy_matrix

        wanted &= (
            policy_matrix(model, view.policy, view.step)[tables.choice_states(), tables.action] > 0
        )
    return wanted


def _numbers(model: Model, action: ActionLike) -> list[int]:
    """An action's number; a name without its arguments stands for them all."""
    family = [n for n, name in enumerate(model.actions) if name.partition("(")[0] == action]
    return family or [model.action_index(action)]


def _title(model: Model, view: View) -> str:
    parts = [theme.short(model.name)]
    if view.policy is not None:
        name = view.policy if isinstance(view.policy, str) else ""
        parts.append("optimal policy" if name == "optimal" else f"policy {name}".strip())
        parts[-1] += f" at step {view.step}" * bool(model.objective.stages)
    parts += [a if isinstance(a, str) else model.actions[a] for a in view.action_list]
    return theme.short(", ".join(parts), 80)


def _breadth_first(
    model: Model, wanted: Bools, centre: int, depth: int, budget: int
) -> tuple[list[StateAction], set[int], bool]:
    """The choices near a state, the states that they belong to, and whether any were cut."""
    choices, expanded, shortened = list[StateAction](), set[int](), False
    waiting, seen = deque([(centre, 0)]), {centre}
    while waiting and waiting[0][1] < depth:
        state, distance = waiting.popleft()
        rows: Ints = np.array(model.as_written.tables.choices(state), np.int64)
        rows = rows[wanted[rows]]
        lengths = _lengths(model, rows)
        if lengths.sum() > budget and expanded:
            return choices, expanded, True
        most, shortened = budget, shortened or bool(lengths.sum() > budget)
        if lengths.sum() > budget:  # Even the first state is too much.
            most = min(OUTCOMES, max(4, budget // len(rows)))
            count = max(1, budget // int(np.clip(lengths.max(), 2, most)))
            rows = rows[np.unique(np.linspace(0, len(rows) - 1, count, dtype=int))]
        found = [choice_at(model, int(row), most) for row in rows]
        budget = max(0, budget - int(lengths.sum()))
        choices += found
        expanded.add(state)
        for edge in sorted((e for c in found for e in c.edges), key=lambda e: -e.probability):
            if edge.target >= 0 and edge.target not in seen:
                seen.add(edge.target)
                waiting.append((edge.target, distance + 1))
    return choices, expanded, shortened


def choice_at(model: Model, row: int, most: int) -> StateAction:
    """A row of the tables. Past `most` outcomes, the least likely become one edge to `REST`."""
    tables, state = model.as_written.tables, _owner(model, row)
    targets, probabilities, rewards = model.outcome_arrays(state, row)
    order, sign = np.lexsort((targets, -probabilities)), model.objective.sign
    kept = order[: most - 1] if len(order) > most else order
    columns = (column[kept].tolist() for column in (targets, probabilities, rewards))
    edges = [
        Edge(END if target == tables.state_count else target, probability, sign * reward + 0.0)
        for target, probability, reward in zip(*columns, strict=True)
    ]
    if len(rest := order[len(kept) :]):
        probability = float(probabilities[rest].sum())
        mean = float(rewards[rest] @ probabilities[rest]) / probability
        edges.append(Edge(REST, probability, sign * mean + 0.0, len(rest)))
    return StateAction(state, int(tables.action[row]), edges)


def _lengths(model: Model, rows: Ints) -> Ints:
    """The number of transitions of each choice."""
    if model.as_written.tables.sharing:
        outcomes = (model.outcome_arrays(_owner(model, row), row) for row in rows.tolist())
        return np.array([len(targets) for targets, _, _ in outcomes], np.int64)
    first = model.as_written.tables.first_transition
    return first[rows + 1] - first[rows]


def _size(model: Model, rows: Ints) -> str:
    if model.as_written.tables.sharing:  # Counting the transitions would expand every row.
        return counted(len(rows), "choice")
    return counted(int(_lengths(model, rows).sum()), "transition")


def _owner(model: Model, row: int) -> int:
    return bisect_right(model.as_written.tables.first_choice.data, row) - 1
