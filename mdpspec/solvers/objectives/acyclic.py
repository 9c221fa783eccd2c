"""Backward induction over the states, where none can be left and then visited again.

In such an order each state needs only values that are final, so one pass finds them and bounds
them, as in `horizon`. A choice is repeated until it moves: it is worth any v plus its advantage at
v (see `residuals`), divided by its chance of moving. The nearer v is to the truth, the less is lost
to rounding, so a first round finds a v for the second.
"""

import math

import numpy as np

from mdpspec.solvers.bellman import Vector, advantage, back_up_post, expectation, row_of, slot_of
from mdpspec.solvers.problem import UNDERFLOW, Answer, Problem, largest
from mdpspec.solvers.scheduling import run
from mdpspec.support.arrays import Array, Ints
from mdpspec.support.floats import UNIT, two_sum
from mdpspec.support.jit import inlined

GLANCE = 300  # Steps in which a search mostly meets a cycle, if there is one.
CYCLIC, UNDECIDED = -1, -2
NEW, OPEN, CLOSED = range(3)


def solve_acyclic(problem: Problem) -> Answer | None:
    """None if there is a loop, or a choice that stays for ever and is not simply the worst."""
    order = _topological_order(problem)
    if order is None:
        return None
    vector, policy = Vector.zeros(problem.slots, True), np.full(problem.states, -1, np.int32)
    most = largest(problem.reward) * problem.states  # Unless a state is stayed in for long.
    arguments = problem, order, vector, policy
    bound = run(_induct, 3 * problem.size, *arguments, problem.errors.absolute(most))
    size = largest(vector.value) + bound
    if problem.errors.misplaced and (size > most or bound > 1e-12 * size):
        bound = run(_induct, 3 * problem.size, *arguments, problem.errors.absolute(2 * size))
    values = np.append(vector.value[problem.state_slots()], 0)
    return Answer(values, policy, bound + UNDERFLOW) if bound < math.inf else None


def _topological_order(problem: Problem) -> Array | None:
    """The states, and post-decision states as `states` + k, so that none leads to a later one."""
    nodes = problem.states + len(problem.shared.post_row)
    for steps in (GLANCE, 3 * (problem.size + nodes)):  # A glance needs no compiled code.
        order, frames = np.empty(nodes, np.uint32), np.empty((nodes, 3), np.uint32)
        mark = np.zeros(problem.slots, np.uint8)
        found = run(_depth_first, min(steps, problem.size), problem, mark, frames, order, steps)
        if found != UNDECIDED:
            break
    return order[:found] if found >= 0 else None


@inlined
def _node_at(problem: Problem, slot: int) -> int:
    """The inverse of `slot_of`, by bisection; -1 for the end."""
    shared, states = problem.shared, len(problem.first_choice) - 1
    if 0 < shared.first_post <= slot:
        return states + slot - shared.first_post
    if not len(shared.slot) or slot >= shared.first_end:
        return slot if slot < states else -1
    low, high = 0, states - 1
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if shared.slot[middle] < slot else (low, middle)
    return low


def _depth_first(problem: Problem, mark: Array, frames: Array, order: Array, patience: int) -> int:
    """List the nodes in postorder, and give their number. A frame is a node, choice and target."""
    shared, first_choice, listed = problem.shared, problem.first_choice, 0
    states = len(first_choice) - 1
    for number in range(states):
        # From the end of a chain that is numbered in order, the search stays shallow.
        node = states - 1 - number if first_choice[1] > first_choice[0] else number
        depth, choice, done = 0 if mark[slot_of(problem, node)] == NEW else -1, 0, 0
        while depth >= 0:
            if node < states:
                own, first, last = (
                    slot_of(problem, node),
                    first_choice[node],
                    first_choice[node + 1],
                )
                choices = last + 0 - first
            else:
                own, first, choices = shared.first_post + node - states, first_choice[0], 1
            mark[own], child, patience = OPEN, -1, patience - 1
            while child < 0 and choice < choices:
                if node < states:
                    row, offset = row_of(problem, first + choice)
                else:
                    row = shared.post_row[node - states] + 0
                    offset = shared.post_offset[node - states] + 0
                at, end = problem.first_transition[row] + done, problem.first_transition[row + 1]
                while child < 0 and at < end:
                    to, at = offset + problem.target[at], at + 1
                    if mark[to] == OPEN and to != own:
                        return CYCLIC
                    child = _node_at(problem, to) if mark[to] == NEW else -1
                done = at - problem.first_transition[row]
                choice, done = (choice + 1, 0) if at == end else (choice, done)
            if patience < 0:
                return UNDECIDED
            if child >= 0:
                frames[depth, 0], frames[depth, 1], frames[depth, 2] = node, choice, done
                node, choice, done, depth = child, 0, 0, depth + 1
                continue
            mark[own], order[listed], listed, depth = CLOSED, node, listed + 1, depth - 1
            if depth >= 0:
                node, choice, done = (
                    frames[depth, 0] + 0,
                    frames[depth, 1] + 0,
                    frames[depth, 2] + 0,
                )
    return listed


@inlined
def _moving(problem: Problem, choice: int, own: int) -> tuple[float, float]:
    """The probability of leaving the slot `own` or ending, and a bound on its relative error."""
    row, offset = row_of(problem, choice)
    begin, end = problem.first_transition[row], problem.first_transition[row + 1]
    away, stays = 0.0, False
    for at in range(begin, end):
        stay = offset + problem.target[at] == own
        away, stays = away + (0.0 if stay else problem.probability[at]), stays or stay
    if not stays:
        return 1.0, 0.0
    errors, leak = problem.errors, problem.leak
    error = (end + 6 - begin) * UNIT + errors.probability + 2 * errors.leak
    return leak + (1 - leak) * away, error / (1 - error) if error < 0.5 else np.inf


def _induct(problem: Problem, order: Array, vector: Vector, policy: Ints, absolute: float) -> float:
    """Gives the largest error of a value without its remainder."""
    values, remainders, errors = vector
    worst, discount = 0.0, 1 - problem.leak
    for node in order:
        if node >= len(policy):
            back_up_post(problem, node - len(policy), vector, 0)
            continue
        slot = slot_of(problem, node + 0)
        choices = range(problem.first_choice[node] + 0, problem.first_choice[node + 1] + 0)
        values[slot] = remainders[slot] = errors[slot] = 0.0
        own = -np.inf if len(choices) else 0.0
        for choice in choices:
            moving = _moving(problem, choice, slot)[0]
            if moving >= 1e-100:
                q = problem.reward[choice] + discount * expectation(problem, choice, values, 0)
                own = max(own, q / moving)
            elif moving or not _surely_costs(problem, choice, absolute):
                return np.inf
        values[slot], chosen = own, -1
        best = error = 0.0
        high = to_beat = -np.inf
        for choice in choices:
            moving, relative = _moving(problem, choice, slot)
            if not moving:
                continue
            gain, doubt, size = advantage(problem, choice, problem.reward[choice], own, vector, 0)
            gain, doubt = gain / moving, (doubt + absolute) / moving
            doubt += relative * (abs(gain) + doubt)
            high = max(high, gain + doubt)
            if gain > to_beat:
                chosen, best, error = choice, gain, doubt
                to_beat = gain + 4 * UNIT * (size / moving + abs(own))  # Noise breaks no ties.
        if len(choices):
            if chosen < 0 or not abs(own) + abs(best) + error < 1e290:
                return np.inf
            values[slot], remainders[slot] = two_sum(own, best)
            errors[slot] = max(error, high - best) + 4 * UNIT * abs(remainders[slot])
            policy[node], worst = chosen, max(worst, errors[slot] + 2 * UNIT * abs(values[slot]))
    return worst


@inlined
def _surely_costs(problem: Problem, choice: int, absolute: float) -> bool:
    doubt = problem.doubt[choice] if len(problem.doubt) else 0.0
    return problem.reward[choice] + doubt + absolute < 0  # type: ignore[no-any-return]
