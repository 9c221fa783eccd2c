"""A model from a Gymnasium environment that has a table `P`."""

import struct
from collections.abc import Mapping, Sequence
from itertools import chain, starmap
from typing import Any

import numpy as np

from mdpspec.arrays import Bools
from mdpspec.diagnostics import error
from mdpspec.formats import outside
from mdpspec.formats.rows import Rows, assemble, normalised
from mdpspec.model import Model

_OUTCOME = struct.Struct("4d")


def from_gymnasium(
    env: Any,
    *,
    discount: float = 1.0,
    horizon: int | None = None,
    average: bool = False,
    start: Any = None,
) -> Model:
    """The model behind an environment, or an id, whose `P[s][a]` lists (p, next, reward, done).

    Wrappers are looked through; one that changes rewards or actions is refused.
    A state is terminal if it is entered only with `done` and is no start; any other `done` is an
    `end`. The start is `initial_state_distrib` unless it is given.
    """
    if isinstance(env, str):
        env = _made(env)
    inner, spec = getattr(env, "unwrapped", env), getattr(env, "spec", None)
    name = getattr(spec, "id", None) or type(inner).__name__
    if not isinstance(getattr(inner, "P", None), Mapping | Sequence) or not len(inner.P):
        raise error("this environment has no table `P` of its transitions", name)
    _check_table_is_played(env, name)
    count, objective = len(inner.P), outside.objective_of(discount, horizon, average, name)
    if horizon is None:
        objective = objective._replace(time_limit=getattr(spec, "max_episode_steps", None))
    rows, done = _listed(inner.P, name)
    start = getattr(inner, "initial_state_distrib", None) if start is None else start
    ends = _terminal_states(rows, done, count, start)
    rows = rows._replace(target=np.where(done & ~ends[rows.target], count, rows.target))
    names = outside.action_names(None, int(rows.action.max()) + 1)
    rows = _checked(name, rows.where(~ends[rows.state]), ends)
    tables, draws = assemble(rows, outside.start_of(start, ends))
    model = outside.model_of(name, objective, names, tables)
    model.draws = draws
    return model


def _checked(name: str, rows: Rows, terminal: Bools) -> Rows:
    def fault(row: int, finding: str) -> Exception:
        return error(f"in state {rows.state[row]}, action {rows.action[row]} has {finding}", name)

    outside.check_chances(rows.probability, fault)
    outside.check_rewards(rows.reward, fault)
    outside.check_size(name, len(terminal), len(rows.state))
    if terminal.all():
        raise error("every start is terminal")
    tolerance = outside.SINGLE_SUM_TOLERANCE
    return normalised(rows, lambda row, total: fault(row, outside.wrong_sum(total)), tolerance)


def _check_table_is_played(env: Any, name: str) -> None:
    """The model of an environment that departs from its own table would be another problem's."""
    from gymnasium import ActionWrapper, RewardWrapper, Wrapper

    while isinstance(env, Wrapper):
        if isinstance(env, RewardWrapper | ActionWrapper):
            message = f"`{type(env).__name__}` changes rewards or actions, which `P` does not show"
            raise error(message, name, "pass `env.unwrapped` for the problem without it")
        env = env.env
    if getattr(env, "fickle_passenger", False):
        raise error("the table `P` leaves out the fickle passenger", name)


def _terminal_states(rows: Rows, done: Bools, count: int, start: Any) -> Bools:
    ends = np.bincount(rows.target[done], minlength=count) > 0
    if start is None:
        ends[rows.target[~done]] = False
    else:
        ends &= outside.start_of(start, np.zeros(count, np.bool_)) == 0
    while (entered := rows.target[~done & ~ends[rows.state] & ends[rows.target]]).size:
        ends[entered] = False
    return np.asarray(ends | (np.bincount(rows.state, minlength=count) == 0))


def _made(name: str) -> Any:
    import gymnasium

    try:
        return gymnasium.make(name)
    except gymnasium.error.Error as problem:
        raise error(str(problem), name) from None


def _listed(table: Any, name: str) -> tuple[Rows, Bools]:
    """The possible outcomes, and whether each is `done`."""
    try:
        state, action, (chance, target, reward, done) = _columns(table)
    except (TypeError, ValueError, struct.error):
        message = "`P[s][a]` must list (probability, next state, reward, done), all as numbers"
        raise error(message, name) from None
    numbers = np.array([state, action, target]).compress(possible := chance != 0, axis=1)
    if not (numbers.size and numbers.min() >= 0 and (numbers == numbers.round()).all()):
        raise error("`P` must number its states and actions from 0", name)
    if (last := numbers[::2].max()) >= len(table):
        raise error(f"`P` has {len(table)} states but names state {last:.0f}", name)
    state, action, target = numbers.clip(max=2**62).astype(np.int64)
    return Rows(state, action, target, chance[possible], reward[possible]), done[possible] != 0


def _columns(table: Any) -> tuple[Any, Any, Any]:
    """Each outcome's state, its action and its four figures, with no loop in Python over them."""
    offers = list(_values(table))
    laws = list(chain.from_iterable(map(_values, offers)))
    outcomes = chain.from_iterable(laws)
    figures = np.frombuffer(b"".join(starmap(_OUTCOME.pack, outcomes)))
    widths, lengths = (np.fromiter(map(len, each), np.int64, len(each)) for each in (offers, laws))
    states = np.fromiter(_keys(table), np.float64).repeat(widths)
    actions = np.fromiter(chain.from_iterable(map(_keys, offers)), np.float64)
    return states.repeat(lengths), actions.repeat(lengths), figures.reshape(-1, 4).T


def _keys(table: Any) -> Any:
    return table if hasattr(table, "keys") else range(len(table))


def _values(table: Any) -> Any:
    return table.values() if hasattr(table, "keys") else table
