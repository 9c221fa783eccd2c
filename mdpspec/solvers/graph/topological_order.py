"""An order of the states in which none leads to a later one, by depth-first search.

It reads shared rows as they are, and stops at the first cycle other than a step that stays put.
"""

import numpy as np

from mdpspec.solvers.bellman import row_of, slot_of
from mdpspec.solvers.problem import Problem
from mdpspec.solvers.scheduling import run
from mdpspec.support.arrays import Array
from mdpspec.support.jit import inlined

FIRST_STEPS = 300  # Steps in which a search mostly meets a cycle, if there is one.
CYCLIC, UNDECIDED = -1, -2
NEW, OPEN, CLOSED = range(3)


def topological_order(problem: Problem) -> Array | None:
    """The states, and post-decision states as `states` + k, so that none leads to a later one."""
    nodes = problem.states + len(problem.shared.post_row)
    for steps in (FIRST_STEPS, 3 * (problem.size + nodes)):  # The first need no compiled code.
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
