"""The exact figures against which agents are scored.

The regret of a step is its gap, V*(s) - Q*(s, a). In a bandit that is the best arm's mean less the
chosen arm's; without discount, an episode's gaps add up in expectation to what its return falls
short of the optimum. Under `objective average`, see `multichain` too.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from mdpspec.core.model import Model
from mdpspec.simulation.traits import can_end, is_bandit
from mdpspec.solvers.chains import chain_of
from mdpspec.solvers.evaluation import evaluate
from mdpspec.solvers.policies import plan_of
from mdpspec.solvers.problem import problem_of
from mdpspec.solvers.solution import Solution, solve
from mdpspec.solvers.valuation import Valuation
from mdpspec.support.arrays import Array, Ints, Reals
from mdpspec.support.diagnostics import SpecError
from mdpspec.support.jit import sized

ROUNDING = 1e-12  # Of rewards and values, relative.
MOST_GAPS, MOST_STAGES = 100_000_000, 200_000
MOST_RETURN_WORK, STEP_OVERHEAD = 500_000_000, 1000  # In transitions.


class Truth(NamedTuple):
    """What is known of the optimum. `gaps` has a row for each step, or one for all."""

    value: float | None
    gaps: Reals
    note: str | None = None  # Why something is not known.
    lost_gains: Reals = np.zeros(0)  # See `Course`.

    @staticmethod
    def unknown(note: str | None = None, value: float | None = None) -> "Truth":
        return Truth(value, np.full((1, 1), np.nan), note)


def find_truth(model: Model) -> tuple[Truth, Any]:
    """The truth, and an optimal policy or the error that says why there is none."""
    tables, stages = model.tables, model.objective.stages or 1
    if is_bandit(model) and not can_end(model):  # No arm bears on what comes next.
        gaps = _gaps(model, tables.reward, 0.0)
        policy = greedy_policy(model, tables.reward[None], tables.first_choice)
        return Truth(policy_value(model, policy), gaps[None]), policy
    try:
        solution = solve(model)
    except SpecError as problem:
        note = f"there is no optimum to score against: {problem.diagnostics[0].message}"
        return Truth.unknown(note), problem
    if stages * len(tables.action) > MOST_GAPS or stages > MOST_STAGES:
        note = "regret is left out: it would need a table too large for this horizon"
        return Truth.unknown(note, proven_value(solution)), solution
    truth = Truth(proven_value(solution), _solution_gaps(solution))
    return _with_lost_gains(truth, solution) if model.objective.average else (truth, solution)


def proven_value(found: Valuation) -> float:
    """The value from the start; 0 if its bound cannot tell it from that."""
    return 0.0 if abs(found.value) <= found.error_bound < math.inf else found.value


def _with_lost_gains(truth: Truth, solution: Solution) -> tuple[Truth, Any]:
    from mdpspec.agents.multichain import next_gains, solve_leaving

    lost = _gaps(solution.model, next_gains(solution), 2 * solution.error_bound)
    truth = truth._replace(lost_gains=lost) if lost.any() else truth
    if (leaving := solve_leaving(solution, lost == 0)) is None:
        return truth, solution
    truth.gaps[:, leaving.choices] = _solution_gaps(leaving.solution)
    return truth, leaving.policy(solution.policy)


def _solution_gaps(solution: Solution) -> Reals:
    model, tables = solution.model, solution.model.tables
    owners, sign = tables.choice_states(), model.objective.sign
    gaps = np.empty((model.objective.stages or 1, len(owners)))
    for step, row in enumerate(gaps):
        worth = sign * solution.q_at(step)[owners, tables.action]
        row[:] = _gaps(model, worth, 2 * solution.error_bound)
    return gaps


def _gaps(model: Model, worth: Reals, doubt: float) -> Reals:
    """A gap too small to be sure of is 0, and so is any where every choice loses without end."""
    first = model.tables.first_choice
    counts = np.diff(first)
    best = np.repeat(np.maximum.reduceat(worth, first[:-1][counts > 0]), counts[counts > 0])
    with np.errstate(invalid="ignore"):
        gaps = best - worth
        return np.where(gaps > doubt + ROUNDING * np.abs(best), gaps, 0.0)


def tabulated(model: Model, policy: Any) -> Array:
    """A policy as an array: of actions if it never draws lots, else of probabilities."""
    weights = plan_of(model, policy).weights(range(model.objective.stages or 1))
    table = chances = model.by_action(weights)
    if np.isin(weights, (0, 1)).all():
        table = np.where(chances.any(axis=2), chances.argmax(axis=2), -1)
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
    parting = 0.0 if final is None else discount**objective.horizon * float(final[0])
    return objective.sign * (steps * reward + parting)


def limited_return(model: Model, policy: Any, time_limit: int) -> float | None:
    """A policy's exact mean return within a time limit; None if that would be slow to find."""
    tables, weights = model.tables, plan_of(model, policy).weights(range(1))[0]
    chain = chain_of(problem_of(tables), weights)[0]
    if time_limit * (len(chain.target) + STEP_OVERHEAD) > MOST_RETURN_WORK:
        return None
    owners, targets = chain.owners(), chain.target.astype(np.intp)
    sources, chances = chain.per_transition(owners).astype(np.intp), model.start
    visits = np.zeros(tables.state_count + 1)
    for _ in range(time_limit):
        visits[: len(chances)] += chances
        arriving = np.bincount(targets, chances[sources] * chain.probability, len(visits))
        chances = arriving.astype(np.float64, copy=False)
    total, size = visits[owners] @ chain.reward, visits[owners] @ np.abs(chain.reward)
    return model.objective.sign * float(total) if abs(total) > ROUNDING * size else 0.0
