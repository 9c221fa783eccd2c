"""A model from a Gymnasium environment that has a table `P`, or from such a table."""

import inspect
import warnings
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np

from mdpspec.formats import import_checks
from mdpspec.formats.stored import StoredModel
from mdpspec.formats.transitions import Transitions, assemble, normalised
from mdpspec.support.arrays import Array, Bools, Reals
from mdpspec.support.diagnostics import error

START_NAMES = ("initial_state_distrib", "isd")
LIBRARIES = ("gymnasium", "gym", "stable_baselines3")
# Their wrappers that change no action, reward or transition, and hide nothing of the state.
HARMLESS = (
    *("Wrapper", "TimeLimit", "OrderEnforcing", "PassiveEnvChecker", "Autoreset"),
    *("RecordEpisodeStatistics", "Monitor", "RecordVideo", "RenderCollection", "HumanRendering"),
    *("FlattenObservation", "ReshapeObservation", "TimeAwareObservation"),
)


def from_gymnasium(
    env: Any,
    *,
    discount: float = 1.0,
    horizon: int | None = None,
    average: bool = False,
    start: object = None,
) -> StoredModel:
    """The model in a table whose `P[s][a]` lists (probability, next state, reward, done).

    `env` is the table, an environment that has one, or an id. The outermost `P` counts; a wrapper
    around it must be known to leave the problem as it is. A state is terminal if it is entered only
    with `done` and is no start; any other `done` is an `end`. The start is `initial_state_distrib`
    or `isd` unless it is given.
    """
    layers = _layers(_made(env) if isinstance(env, str) else env)
    name = getattr(getattr(layers[-1], "spec", None), "id", None) or type(layers[-1]).__name__
    name, table = ("P", env) if _is_table(env) else (name, _played_table(layers, name))
    count, objective = len(table), import_checks.objective_of(discount, horizon, average, name)
    if horizon is None:
        objective = objective._replace(time_limit=_time_limit(layers))
    rows, done = _listed(table, name)
    start = _own_start(layers, name) if start is None else start
    ends = _terminal_states(rows, done, count, start)
    is_end = done & ~np.append(ends, False)[rows.target]
    rows = rows._replace(target=np.where(is_end, count, rows.target))
    names = import_checks.action_names(None, int(rows.action.max()) + 1)
    rows = _checked(name, rows.where(~ends[rows.state]), ends)
    tables, draws = assemble(rows, import_checks.start_of(start, ends), typed=False)
    model = import_checks.model_of(name, objective, names, tables)
    model.draws = draws
    return model


def _checked(name: str, rows: Transitions, terminal: Bools) -> Transitions:
    def fault(row: int, finding: str) -> Exception:
        return error(f"in state {rows.state[row]}, action {rows.action[row]} has {finding}", name)

    import_checks.check_probabilities(rows.probability, fault)
    import_checks.check_rewards(rows.reward, fault)
    import_checks.check_size(name, len(terminal), len(rows.state))
    if terminal.all():
        raise error("every start is terminal")
    tolerance = import_checks.SINGLE_SUM_TOLERANCE
    return normalised(
        rows, lambda row, total: fault(row, import_checks.wrong_sum(total)), tolerance
    )


def _layers(env: Any) -> list[object]:
    """The wrappers from the outside in, and then the environment itself."""
    is_wrapper = getattr(env, "unwrapped", env) is not env and hasattr(env, "env")
    return [env, *_layers(env.env)] if is_wrapper else [env]


def _own(layer: object, name: str) -> Any:
    """An attribute, unless the layer only forwards it, as the wrappers of the old Gym do."""
    return None if inspect.getattr_static(layer, name, None) is None else getattr(layer, name, None)


def _is_table(given: object) -> bool:
    return isinstance(given, Mapping | Sequence | np.ndarray) and not isinstance(given, str)


def _played_table(layers: list[object], name: str) -> Any:
    """The model of an environment that departs from its table would be another problem's."""
    tables = [_own(layer, "P") for layer in layers]
    table = next(filter(_is_table, tables), None)
    if table is None:
        raise error("this environment has no table `P` of its transitions", name)
    # A wrapper that only forwards an inner table may still change the steps.
    owner = max(at for at, each in enumerate(tables) if each is table)
    for wrapper in layers[:owner]:
        if not _is_harmless(type(wrapper)):
            message = f"`{type(wrapper).__name__}` may change the problem, which `P` would not show"
            hint = "pass `env.unwrapped` for the problem without it, or give it a `P` of its own"
            raise error(message, name, hint)
    if getattr(layers[-1], "fickle_passenger", False):
        raise error("the table `P` leaves out the fickle passenger", name)
    return table


def _is_harmless(wrapper: type) -> bool:
    """Whether it is a known wrapper, or takes `step` and `reset` from one."""
    acting = next((each for each in wrapper.__mro__ if {"step", "reset"} & set(vars(each))), object)
    return any(
        each.__name__ in HARMLESS and each.__module__.partition(".")[0] in LIBRARIES
        for each in (wrapper, acting)
    )


def _time_limit(layers: list[object]) -> int | None:
    """The shortest of them: `spec` tells only of the outermost."""
    limits = [_own(layer, "_max_episode_steps") for layer in layers]
    limits.append(getattr(getattr(layers[-1], "spec", None), "max_episode_steps", None))
    return min(filter(None, limits), default=None)


def _own_start(layers: list[object], name: str) -> object:
    starts = (_own(layer, attribute) for layer in layers for attribute in START_NAMES)
    start = next((each for each in starts if each is not None), None)
    if start is None and hasattr(layers[0], "reset"):
        message = f"{name} has no `initial_state_distrib` or `isd`, so the start is uniform"
        warnings.warn(f"{message}; give `start` for that of its `reset`", stacklevel=3)
    return start


def _terminal_states(rows: Transitions, done: Bools, count: int, start: object) -> Bools:
    ends = np.bincount(rows.target[done], minlength=count)[:count] > 0
    sources, targets = rows.state[~done], rows.target[~done]
    if start is None:
        ends[targets] = False
    else:
        ends &= import_checks.start_of(start, np.zeros(count, np.bool_)) == 0
    while (entered := targets[~ends[sources] & ends[targets]]).size:
        ends[entered] = False
    return np.asarray(ends | (np.bincount(rows.state, minlength=count) == 0))


def _made(name: str) -> object:
    import gymnasium

    try:
        return gymnasium.make(name)
    except gymnasium.error.Error as problem:
        raise error(str(problem), name) from None


def _listed(table: Any, name: str) -> tuple[Transitions, Bools]:
    """The possible outcomes, and whether each is `done`. That may lead outside the table."""
    try:
        state, action, (chance, target, reward, done) = _columns(table)
    except (TypeError, ValueError, OverflowError):
        message = "`P[s][a]` must list (probability, next state, reward, done), all as numbers"
        raise error(message, name) from None
    count, possible, done = len(table), chance != 0, np.nan_to_num(done) != 0
    leaves = done & ~((target >= 0) & (target < count))
    numbers = np.array([state, action, np.where(leaves, 0, target)]).compress(possible, axis=1)
    if not (numbers.size and numbers.min() >= 0 and (numbers == numbers.round()).all()):
        hint = "a next state of -1 or None needs `done`"
        raise error("`P` must number its states and actions from 0", name, hint)
    if (last := numbers[::2].max()) >= count:
        raise error(f"`P` has {count} states but names state {last:.0f}", name)
    state, action, target = numbers.clip(max=2**62).astype(np.int64)
    target[leaves[possible]] = count
    return Transitions(state, action, target, chance[possible], reward[possible]), done[possible]


def _columns(table: Any) -> tuple[Array, Array, Reals]:
    """Each outcome's state, its action and its four figures, with no loop in Python over them."""
    offers = list(_values(table))
    laws = list(chain.from_iterable(map(_values, offers)))
    outcomes = list(chain.from_iterable(laws))
    if set(map(len, outcomes)) - {4}:
        raise ValueError
    figures = np.fromiter(chain.from_iterable(outcomes), np.float64, 4 * len(outcomes))
    widths, lengths = (np.fromiter(map(len, each), np.int64, len(each)) for each in (offers, laws))
    states = np.fromiter(_keys(table), np.float64).repeat(widths)
    actions = np.fromiter(chain.from_iterable(map(_keys, offers)), np.float64)
    return states.repeat(lengths), actions.repeat(lengths), figures.reshape(-1, 4).T


def _keys(table: Any) -> Any:
    return table if hasattr(table, "keys") else range(len(table))


def _values(table: Any) -> Any:
    return table.values() if hasattr(table, "keys") else table
