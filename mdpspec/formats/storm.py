"""Storm's explicit DRN format. It holds the process; the objective is a query, in a comment."""

import re
from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from mdpspec.core.model import Model
from mdpspec.core.tables import Objective, Tables
from mdpspec.data.spreadsheet import written
from mdpspec.formats.losses import ENDLESS_TOTALS, beyond_tables, refuse_final_reward
from mdpspec.formats.transitions import with_absorbing_states
from mdpspec.support import progress
from mdpspec.support.arrays import Array, Bools, Reals
from mdpspec.support.diagnostics import error
from mdpspec.support.storage import replacing

TRANSITIONS_AT_ONCE = 20_000


def write(model: Model, path: str) -> list[str]:
    refuse_final_reward(model, path)
    tables, objective = with_absorbing_states(model.flat_tables), model.objective
    # Storm sums undiscounted amounts only if none is negative, or else until a goal.
    as_costs = tables.reward.min() < 0 if _is_total(objective) else objective.minimise
    until_done = _is_total(objective) and as_costs and tables.reward.max() > 0
    if until_done:
        tables = tables._replace(terminal=_never_paid_again(tables, path))
    name, sign = ("cost", -1.0) if as_costs else ("reward", 1.0)
    query = f'R{{"{name}"}}{"min" if as_costs else "max"}=? [{_path(objective, until_done)}]'
    figures = {name: sign * tables.reward}
    figures |= {f"tracked_{_word(key)}": amounts for key, amounts in tables.tracked.items()}
    with replacing(path) as scratch, scratch.open("w", encoding="utf-8", newline="") as file:
        file.write(
            f"// {query}\n@type: MDP\n@value_type: double\n@parameters\n\n"
            f"@reward_models\n{' '.join(figures)}\n@nr_states\n{tables.state_count}\n"
            f"@nr_choices\n{len(tables.action)}\n@model\n"
        )
        file.writelines(_blocks(tables, model.actions, list(figures.values())))
    negated = ", which gives the value negated" if sign != objective.sign else ""
    losses = [f"DRN holds no objective; ask Storm for {query}{negated}"]
    if until_done:
        losses.append("Storm's default method errs on costs of both signs; choose value iteration")
    starts = tables.start[tables.start > 0]
    if np.ptp(starts) > 1e-12:
        losses.append("DRN marks the starts as `init`, but cannot hold their unequal probabilities")
    beyond = beyond_tables(model, keeps_tracked=True)
    return losses + [each for each in beyond if each != ENDLESS_TOTALS]  # The query keeps that.


def _is_total(objective: Objective) -> bool:
    is_special = objective.stages or objective.average or objective.must_end
    return objective.discount == 1 and not is_special


def _never_paid_again(tables: Tables, path: str) -> Bools:
    """The goal of a total: terminal states, and others from which no reward can be reached."""
    from scipy.sparse import csgraph, csr_array

    first, count = tables.first_transition[tables.first_choice], tables.state_count
    edges = csr_array((np.ones(first[-1]), tables.target, first), (count, count)).T
    paying = np.unique(tables.choice_states()[tables.reward != 0])
    done: Bools = np.isinf(csgraph.dijkstra(edges, indices=paying, unweighted=True, min_only=True))
    if not done.any():
        message = "Storm adds up rewards of both signs only until a goal, and this model has none"
        raise error(message, path, "add a terminal state, a `discount` below 1 or a `horizon`")
    return done


def _path(objective: Objective, until_done: bool) -> str:
    if objective.average:
        return "LRA"
    if until_done or objective.must_end:
        return 'F "done"'
    bound = f"<={objective.stages}" if objective.stages else ""
    return f"C{bound}" + (f"discount={objective.discount!r}" if objective.discount < 1 else "")


def _word(name: str) -> str:
    return re.sub(r"\s+", "", name)


def _blocks(tables: Tables, actions: tuple[str, ...], figures: list[Reals]) -> Iterator[str]:
    """The body. Each line is two ready-made pieces, put in their places and joined at once."""
    count = tables.state_count
    targets = np.array([f"\t\t{number}" for number in range(count)], object)
    labels = np.array(["\n", " init\n", " done\n", " init done\n"], object)
    openings = np.array([f"\taction {_word(name)} [" for name in actions], object)
    state_firsts = tables.first_transition[tables.first_choice]
    cuts = np.searchsorted(state_firsts, np.arange(0, state_firsts[-1], TRANSITIONS_AT_ONCE))
    for low, high in pairwise(np.unique([*cuts, count]).tolist()):
        progress.report("writing", low / count)
        choices = slice(tables.first_choice[low], tables.first_choice[high])
        transitions = slice(state_firsts[low], state_firsts[high])
        # A line's number is how many lines of each of the three kinds precede it.
        offered = np.diff(tables.first_choice[low : high + 1])
        states_before = np.repeat(np.arange(1, high - low + 1), offered)
        transitions_before = tables.first_transition[choices] - transitions.start
        action_lines = states_before + np.arange(len(states_before)) + transitions_before
        state_lines = action_lines[tables.first_choice[low:high] - choices.start] - 1
        rest = np.ones(high - low + len(action_lines) + transitions.stop - transitions.start, bool)
        rest[action_lines] = rest[state_lines] = False
        pieces = np.empty(2 * len(rest), object)
        first, second, rest_lines = pieces[::2], pieces[1::2], np.flatnonzero(rest)
        first[state_lines] = [f"state {number}" for number in range(low, high)]
        second[state_lines] = labels[(tables.start[low:high] > 0) + 2 * tables.terminal[low:high]]
        first[action_lines] = openings[tables.action[choices]]
        second[action_lines] = _amounts([amounts[choices] for amounts in figures])
        first[rest_lines] = targets[tables.target[transitions]]
        second[rest_lines] = written(tables.probability[transitions], " : {!r}\n".format)
        yield "".join(pieces.tolist())


def _amounts(figures: list[Reals]) -> Array:
    """The rest of each action's line."""
    texts = written(figures[-1] + 0.0, "{!r}]\n".format)
    for amounts in reversed(figures[:-1]):
        texts = written(amounts + 0.0, "{!r}, ".format) + texts
    return texts
