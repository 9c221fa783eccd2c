"""The exact figures against which agents are scored.

The regret of a step is its gap, V*(s) - Q*(s, a). In a bandit that is the best arm's mean less the
chosen arm's; without discount, an episode's gaps add up in expectation to what its return falls
short of the optimum.

Under `objective average` the optimal gain may differ from state to state, and a run can then lose
in two ways that the gap does not count. A choice may lower the gain that can still be had, which is
lost again on every later step. Or the run may stay in an end component that an optimal policy
leaves, and earn that component's lower gain.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from mdpspec.core.model import Model
from mdpspec.core.tables import Objective, Tables
from mdpspec.simulate.traits import can_end, is_bandit
from mdpspec.solvers.bellman import expected
from mdpspec.solvers.chains import chain_of
from mdpspec.solvers.evaluation import evaluate
from mdpspec.solvers.graph.reachability import end_components
from mdpspec.solvers.policies import as_policy
from mdpspec.solvers.problem import problem_of
from mdpspec.solvers.solution import Solution, solve
from mdpspec.solvers.valuation import Valuation
from mdpspec.support.arrays import Array, Bools, Ints, Reals
from mdpspec.support.diagnostics import SpecError
from mdpspec.support.jit import sized

ROUNDING = 1e-12  # Of rewards and values, relative.
MOST_GAPS, MOST_STAGES = 100_000_000, 200_000
MOST_RETURN_WORK, STEP_OVERHEAD = 500_000_000, 1000  # In transitions.


class Optimum(NamedTuple):
    """What is known of the optimum. `gaps` has a row for each step, or one for all."""

    value: float | None
    gaps: Reals
    note: str | None = None  # Why something is not known.
    lost_gains: Reals = np.zeros(
        0
    )  # What each choice loses again on every later step, if any does.

    @staticmethod
    def unknown(note: str | None = None, value: float | None = None) -> "Optimum":
        return Optimum(value, np.full((1, 1), np.nan), note)


def find_optimum(model: Model) -> tuple[Optimum, Any]:
    """The optimum, and an optimal policy or the error that says why there is none."""
    tables, stages = model.tables, model.objective.stages or 1
    if is_bandit(model) and not can_end(model):  # No arm bears on what comes next.
        gaps = _gaps(model, tables.reward, 0.0)
        policy = greedy_policy(model, tables.reward[None], tables.first_choice)
        return Optimum(policy_value(model, policy), gaps[None]), policy
    try:
        solution = solve(model)
    except SpecError as problem:
        note = f"there is no optimum to score against: {problem.diagnostics[0].message}"
        return Optimum.unknown(note), problem
    if stages * len(tables.action) > MOST_GAPS or stages > MOST_STAGES:
        note = "regret is left out: it would need a table too large for this horizon"
        return Optimum.unknown(note, proven_value(solution)), solution
    optimum = Optimum(proven_value(solution), _solution_gaps(solution))
    return _with_lost_gains(optimum, solution) if model.objective.average else (optimum, solution)


def proven_value(found: Valuation) -> float:
    """The value from the start; 0 if its bound cannot tell it from that."""
    return 0.0 if abs(found.value) <= found.error_bound < math.inf else found.value


def _with_lost_gains(optimum: Optimum, solution: Solution) -> tuple[Optimum, Any]:
    lost = _gaps(solution.model, _next_gains(solution), 2 * solution.error_bound)
    optimum = optimum._replace(lost_gains=lost) if lost.any() else optimum
    if (found := _solve_leaving(solution, lost == 0)) is None:
        return optimum, solution
    choices, leaving = found
    optimum.gaps[:, choices] = _solution_gaps(leaving)
    # This policy is still gain-optimal, and loses least on the way out.
    return optimum, np.where(leaving.policy >= 0, leaving.policy, solution.policy)


def _next_gains(solution: Solution) -> Reals:
    """For each choice, the expected optimal gain after it, as a reward."""
    model = solution.model
    gains = np.append(model.objective.sign * solution.values, 0)
    return expected(problem_of(model.tables), gains)


def _solve_leaving(solution: Solution, keeps_gain: Bools) -> tuple[Bools, Solution] | None:
    """The problem of leaving such end components: its choices among the model's, and its solution.

    Each step inside earns its reward less the optimal gain, until a choice leaves for free.
    Along any loop, that problem's V - Q add up to the loop's shortfall against the optimal gain.
    """
    model, tables = solution.model, solution.model.tables
    owners, count = tables.choice_states(), tables.state_count
    label, inside = end_components(problem_of(tables), np.ones(len(owners), np.bool_))
    exits = owners[(tables.action == solution.policy[owners]) & ~inside]
    left = np.isin(label[:count], np.intersect1d(label[exits], label[owners[inside]]))
    if not left.any():
        return None
    choices = left[owners] & (inside | keeps_gain)
    # Where staying gains as much as leaving, this margin keeps the total from being undefined.
    margin = 2 * solution.error_bound + 1e-9 * np.abs(tables.reward).max() + 1e-12
    shortfall = model.objective.sign * solution.values[owners] + margin - tables.reward
    part = _stopping_tables(tables, choices, inside, -shortfall, left / left.sum())
    leaving = Model(model.name, Objective(), model.actions, model.states, part)
    return choices, solve(leaving)


def _stopping_tables(
    tables: Tables, kept: Bools, goes_on: Bools, reward: Reals, start: Reals
) -> Tables:
    """The kept choices alone. Those that do not go on pay nothing and end the episode."""
    lengths, count = np.diff(tables.first_transition), tables.state_count
    moves = (kept & goes_on).repeat(lengths)
    lengths, goes_on = np.where(goes_on, lengths, 1)[kept], goes_on[kept]
    target, probability = np.full(lengths.sum(), count, np.int32), np.ones(lengths.sum())
    target[goes_on.repeat(lengths)] = tables.target[moves]
    probability[goes_on.repeat(lengths)] = tables.probability[moves]
    first_choice = np.append(0, kept.cumsum())[tables.first_choice].astype(np.int32)
    return Tables(
        first_choice=first_choice,
        action=tables.action[kept],
        reward=np.where(goes_on, reward[kept], 0),
        first_transition=np.append(0, lengths.cumsum()).astype(np.int32),
        target=target,
        probability=probability,
        transition_reward=None,
        terminal=np.diff(first_choice) == 0,
        start=start,
        final_reward=None,
        tracked={},
    )


def _solution_gaps(solution: Solution) -> Reals:
    model, tables = solution.model, solution.model.tables
    owners, sign = tables.choice_states(), model.objective.sign
    gaps = np.empty((model.objective.stages or 1, len(owners)))
    for step, row in enumerate(gaps):
        q = sign * solution.q_at(step)[owners, tables.action]
        row[:] = _gaps(model, q, 2 * solution.error_bound)
    return gaps


def _gaps(model: Model, q: Reals, error_bound: float) -> Reals:
    """A gap too small to be sure of is 0, and so is any where every choice loses without end."""
    first = model.tables.first_choice
    counts = np.diff(first)
    best = np.repeat(np.maximum.reduceat(q, first[:-1][counts > 0]), counts[counts > 0])
    with np.errstate(invalid="ignore"):
        gaps = best - q
        return np.where(gaps > error_bound + ROUNDING * np.abs(best), gaps, 0.0)


def tabulated(model: Model, policy: Any) -> Array:
    """A policy as an array: of actions if it is deterministic, else of probabilities."""
    weights = as_policy(model, policy).weights(range(model.objective.stages or 1))
    table = probabilities = model.by_action(weights)
    if np.isin(weights, (0, 1)).all():
        table = np.where(probabilities.any(axis=2), probabilities.argmax(axis=2), -1)
    return table[0] if len(table) == 1 else table


def greedy_policy(model: Model, scores: Reals, entries: Ints) -> Ints:
    """The first of the best actions in each state, for each row of scores if there are several."""
    tables = model.tables
    policy = np.empty((len(scores), tables.state_count), np.int32)
    sized(_pick_best, scores.size / 2)(tables.first_choice, tables.action, entries, scores, policy)
    return policy[0] if len(policy) == 1 else policy


def _pick_best(
    first_choice: Ints, action: Ints, entries: Ints, scores: Reals, policy: Ints
) -> None:
    for row in range(len(policy)):
        for state in range(len(first_choice) - 1):
            first, chosen, best = first_choice[state], -1, 0.0
            for nth in range(first_choice[state + 1] - first):
                score = scores[row, entries[state] + nth]
                if nth == 0 or score > best:
                    chosen, best = action[first + nth], score
            policy[row, state] = chosen


def policy_value(model: Model, policy: Any) -> float | None:
    """A learnt policy's exact value; None if its total does not settle."""
    if len(model.states) == 1 and not can_end(model) and np.shape(policy) == (1,):
        return _value_of_repeating(model, model.choice(0, policy[0]))
    try:
        return proven_value(evaluate(model, policy))
    except SpecError:
        return None


def _value_of_repeating(model: Model, choice: int) -> float | None:
    """In closed form, because an experiment may draw thousands of bandits."""
    objective, final = model.objective, model.tables.final_reward
    discount, reward = objective.discount, float(model.tables.reward[choice])
    if objective.average:
        return objective.sign * reward
    if objective.horizon is None:
        return objective.sign * reward / (1 - discount) if discount < 1 else None
    steps = float(objective.horizon)
    if discount < 1:
        steps = -math.expm1(steps * math.log(discount)) / (1 - discount) if discount else 1.0
    terminal_reward = 0.0 if final is None else discount**objective.horizon * float(final[0])
    return objective.sign * (steps * reward + terminal_reward)


def limited_return(model: Model, policy: Any, time_limit: int) -> float | None:
    """A policy's exact mean return within a time limit; None if that would be slow to find."""
    tables, weights = model.tables, as_policy(model, policy).weights(range(1))[0]
    chain = chain_of(problem_of(tables), weights)[0]
    if time_limit * (len(chain.target) + STEP_OVERHEAD) > MOST_RETURN_WORK:
        return None
    owners, targets = chain.owners(), chain.target.astype(np.intp)
    sources, probabilities = chain.per_transition(owners).astype(np.intp), model.start
    visits = np.zeros(tables.state_count + 1)
    for _ in range(time_limit):
        visits[: len(probabilities)] += probabilities
        arriving = np.bincount(targets, probabilities[sources] * chain.probability, len(visits))
        probabilities = arriving.astype(np.float64, copy=False)
    total, size = visits[owners] @ chain.reward, visits[owners] @ np.abs(chain.reward)
    return model.objective.sign * float(total) if abs(total) > ROUNDING * size else 0.0
