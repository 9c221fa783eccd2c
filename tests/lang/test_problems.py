"""Whole problems that lean on collections and functions, with answers that are known or easy."""

import itertools
import math
from functools import cache

from lang.shorthand import load, value
from pytest import approx


def test_noughts_and_crosses_against_a_random_player():
    text = """
        state b[0..2][0..2]: {empty, cross, ring} = empty
        def wins(board, who) = (
            any(all(mark == who for mark in row) for row in board)
            or any(all(row[c] == who for row in board) for c in 0..2)
            or all(board[i][i] == who for i in 0..2)
            or all(board[i][2 - i] == who for i in 0..2)
        )
        action put(r: 0..2, c: 0..2) when b[r][c] == empty:
            b'[r][c] = cross
            reward wins(b', cross)
            if wins(b', cross) or not any(empty in row for row in b'): end
            k ~ categorical(normalize([b'[i][j] == empty for i in 0..2 for j in 0..2]))
            b'[k // 3][k % 3] = ring
            if wins(b', ring):
                reward -1
                end
    """
    assert value(text) == approx(191 / 192)


def test_the_towers_of_hanoi():
    text = """
        param disks = 4
        let pegs = {a, b, c}
        state on[1..disks]: pegs = a
        def top(on, peg) = min(d if on[d] == peg else disks + 1 for d in 1..disks)
        action shift(from: pegs, to: pegs) when top(on, from) < top(on, to):
            on'[top(on, from)] = to
            cost 1
        terminal when all(peg == c for peg in on)
    """
    assert len(load(text).states) == 3**4
    assert value(text) == approx(2**4 - 1)


def test_a_shortest_path_in_a_table_of_tables():
    text = """
        let towns = {A, B, C, D}
        let miles = {A: {B: 1, C: 5}, B: {C: 1.5, D: 7}, C: {A: 1, D: 2}, D: {}}
        state here: towns = A
        action drive(to: towns) when to in miles[here]:
            here' = to
            cost miles[here][to]
        terminal when here == D
    """
    assert value(text) == approx(4.5)


def test_a_knapsack():
    weights, prices = [3, 4, 5, 2, 6], [4, 5, 7, 2.5, 8]
    text = """
        param weights = []
        param prices = []
        state room: 0..11 = 11
        action skip: pass
        action take when weights[time] <= room:
            room' = room - weights[time]
            reward prices[time]
        horizon len(weights)
    """
    picks = itertools.product((0, 1), repeat=5)
    fitting = [pick for pick in picks if sum(itertools.compress(weights, pick)) <= 11]
    best = max(sum(itertools.compress(prices, pick)) for pick in fitting)
    assert value(text, weights=weights, prices=prices) == approx(best)


def test_a_bayesian_bandit_whose_counts_only_the_horizon_bounds():
    text = """
        state wins[0..1]: 0..5 = 0
        state losses[0..1]: 0..5 = 0
        action pull(i: 0..1):
            won ~ bernoulli((wins[i] + 1) / (wins[i] + losses[i] + 2))
            wins'[i] = wins[i] + won
            losses'[i] = losses[i] + (not won)
            reward won
        horizon 5
    """

    @cache
    def worth(one, other, left):
        def pull(arm, rest):
            wins, losses = arm
            p = (wins + 1) / (wins + losses + 2)
            return p * (1 + worth((wins + 1, losses), rest, left - 1)) + (1 - p) * worth(
                (wins, losses + 1), rest, left - 1
            )

        return left and max(pull(one, other), pull(other, one))

    assert value(text) == approx(worth((0, 0), (0, 0), 5))


def test_collecting_coupons():
    text = """
        let colours = {red, green, blue, gold}
        state have[colours]: bool = false
        action buy:
            colour ~ uniform(colours)
            have'[colour] = true
            cost 1
        terminal when all(have)
    """
    assert value(text) == approx(4 * math.fsum(1 / k for k in range(1, 5)))


def test_a_robot_that_turns():
    text = """
        grid blank(3, 3)
        cell home where row == 2 and col == 0: start
        cell goal where row == 0 and col == 2: terminal
        state facing: {north, east, south, west} = south
        let clockwise = {north: east, east: south, south: west, west: north}
        action forward(n: 1..2): pos' = move(pos, facing, n)
        action turn: facing' = clockwise[facing]
        each step: cost 1
    """
    assert value(text) == approx(5)
