"""What a generated spec means, by plain recursion over its tree. It shares nothing with mdpspec.

Every path through a step is followed to its end; nothing is merged, folded or bounded.
"""

import itertools
import math
import operator
from collections import defaultdict
from functools import partial
from typing import NamedTuple

MAP = ("S.#.", ".#.G", "..J.")
CELLS = [(r, c) for r, row in enumerate(MAP) for c, mark in enumerate(row) if mark != "#"]
HEADINGS = {"up": (-1, 0), "right": (0, 1), "down": (1, 0), "left": (0, -1), "up_left": (-1, -1)}
HEADINGS["stay"] = (0, 0)
SLIPS = {
    "forward": (0.5, lambda r, c: (r, c)),
    "left": (0.25, lambda r, c: (-c, r)),
    "back": (0.25, lambda r, c: (-r, -c)),
}


class Fault(Exception):
    pass


class Node(NamedTuple):
    """An expression or a statement, with its text in the language."""

    op: str
    parts: tuple
    text: str


def require(holds):
    if not holds:
        raise Fault


def in_range(number):
    is_whole = isinstance(number, int)
    require(abs(number) <= 2**53 if is_whole else math.isfinite(number))
    return number


def at(row, col):
    require((row, col) in CELLS)
    return row, col


def move(cell, direction, steps):
    require(steps >= 0)
    for _ in range(min(steps, 9)):
        cell = one_step(cell, HEADINGS[direction])
    return cell


def one_step(cell, heading):
    there = cell[0] + heading[0], cell[1] + heading[1]
    return there if there in CELLS else cell


def clamp(value, low, high):
    require(low <= high)
    return min(max(value, low), high)


def nearest(number, members):
    """Of two that are equally near, the lower."""
    below = [member for member in members if member <= number] or [min(members)]
    above = [member for member in members if member >= number] or [max(members)]
    return max(below) if number - max(below) <= min(above) - number + 1e-9 else min(above)


def as_number(value):
    require(not isinstance(value, str))
    return value


def element(items, index):
    require(index in items if isinstance(items, dict) else 0 <= index < len(items))
    return items[index]


ARITHMETIC = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "//": operator.floordiv,
    "%": operator.mod,
    "**": operator.pow,
    "real power": math.pow,
    "negate": operator.neg,
    "abs": abs,
    "min": min,
    "max": max,
    "clamp": clamp,
    "floor": math.floor,
    "ceil": math.ceil,
    "round": round,
    "sqrt": math.sqrt,
    "exp": math.exp,
    "log": math.log,
    "sum": sum,
    "prod": math.prod,
    "mean": lambda items: in_range(sum(items)) / len(items),
    "len": len,
    "real": float,
    "comb": lambda n, k: math.comb(n, k) if k >= 0 else 0,
    "count": int,
}
OTHERS = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "not": operator.not_,
    "in": lambda value, members: value in members,
    "any": any,
    "all": all,
    "list": lambda *items: list(items),
    "element": element,
    "join": operator.add,
    "part": lambda items, first, last: items[first : last + 1],
    "range": lambda first, last: list(range(first, last + 1)),
    "cumsum": lambda items: list(itertools.accumulate(items)),
    "nearest": nearest,
    "number": as_number,
    "at": at,
    "move": move,
    "is_open": lambda row, col: (row, col) in CELLS,
    "row": operator.itemgetter(0),
    "col": operator.itemgetter(1),
}


def value(node, names):
    match node.op, *node.parts:
        case "constant", constant:
            return constant
        case "name", name:
            return names[name]() if callable(names[name]) else names[name]
        case "call", body, arguments:  # An argument is worked out only where the body uses it.
            return value(
                body, {key: partial(value, each, names) for key, each in arguments.items()}
            )
        case "if", test, yes, no:
            return value(yes if value(test, names) else no, names)
        case "and", left, right:
            return value(left, names) and value(right, names)
        case "or", left, right:
            return value(left, names) or value(right, names)
        case "pick", items, index:  # Only the element that is picked is worked out.
            return value(element(items, value(index, names)), names)
        case "for", name, members, item, test:
            scopes = [{**names, name: member} for member in members]
            return [value(item, scope) for scope in scopes if value(test, scope)]
    operands = [value(part, names) for part in node.parts]
    if node.op in OTHERS:
        return OTHERS[node.op](*operands)
    try:
        return in_range(ARITHMETIC[node.op](*operands))
    except (ArithmeticError, ValueError):
        raise Fault from None


def law(node, names):
    """The values of a distribution, each with its probability."""
    if node.op == "uniform":
        return [(1 / len(node.parts), value(part, names)) for part in node.parts]
    numbers = [value(part, names) for part in node.parts]
    if node.op == "among":
        require(numbers[0])
        return [(1 / len(numbers[0]), member) for member in numbers[0]]
    if node.op == "between":
        number, members = numbers
        low, high = max(m for m in members if m <= number), min(m for m in members if m >= number)
        share = (number - low) / (high - low or 1)
        return [(1 - share, low), (share, high)]
    if node.op == "normalize":
        require(min(numbers) >= 0 and 0 < sum(numbers) < math.inf)
        return [(weight / sum(numbers), index) for index, weight in enumerate(numbers)]
    *count, p = numbers
    require(-1e-12 <= p <= 1 + 1e-12 and min(count, default=0) >= 0)
    p, n = min(max(p, 0), 1), count[0] if count else 1
    chances = [math.comb(n, k) * p**k * (1 - p) ** (n - k) for k in range(n + 1)]
    return list(zip(chances, range(n + 1) if count else (False, True), strict=True))


def run(block, names):
    """Each path as its probability and its names, which include the figures and "ended"."""
    if not block or names["ended"] or names.get("break"):
        return [(1.0, names)]
    return [
        (chance * later, last)
        for chance, after in statement(block[0], names)
        if chance > 0
        for later, last in run(block[1:], after)
    ]


def statement(node, names):
    match node.op, *node.parts:
        case "set", name, index, source:
            return [(1.0, assigned(names, name, index, value(source, names)))]
        case "draw", name, index, source:
            return [(p, assigned(names, name, index, drawn)) for p, drawn in law(source, names)]
        case "pay", figure, sign, amount:
            return [(1.0, {**names, figure: names[figure] + sign * value(amount, names)})]
        case "assert", test:
            require(value(test, names))
            return [(1.0, names)]
        case "if", tests, blocks:
            pairs = zip(tests, blocks, strict=True)
            return run(next((block for test, block in pairs if value(test, names)), ()), names)
        case "chance", weights, blocks:
            return chance([value(weight, names) for weight in weights], blocks, names)
        case "for", name, members, block:
            members = value(members, names) if isinstance(members, Node) else members
            settings = [Node("set", (name, None, Node("constant", (m,), "")), "") for m in members]
            paths = run([each for setting in settings for each in (setting, *block)], names)
            return [(p, {**after, "break": False}) for p, after in paths]
        case ("break",):
            return [(1.0, {**names, "break": True})]
        case "while", test, block:
            return run((*block, node) if value(test, names) else (), names)
    assert node.op == "end"
    return [(1.0, {**names, "ended": True})]


def assigned(names, name, index, new):
    if index is not None:
        key = value(index, names)
        element(names[name], key)
        new = {**names[name], key: new}
    return {**names, name: new}


def chance(weights, blocks, names):
    require(min(weights) >= -1e-12)
    weights = [max(weight, 0) for weight in weights]
    rest = 1 - sum(weights)
    require(rest >= -1e-9)
    weights.append(rest if rest >= 1e-12 else 0)
    taken = [pair for pair in zip(weights, blocks, strict=True) if pair[0] > 0]
    return [(weight * p, after) for weight, block in taken for p, after in run(block, names)]


class Variable(NamedTuple):
    name: str
    domain: list
    indices: list | None = None


class Action(NamedTuple):
    name: str
    names: dict  # Its argument.
    heading: tuple | None
    guard: Node
    block: tuple


class Spec(NamedTuple):
    """A state is a tuple with a value for each variable; an array is a tuple too."""

    text: str
    variables: list[Variable]
    actions: list[Action]
    each_step: tuple
    terminal: Node

    def __repr__(self):
        return self.text

    def states(self):
        options = [
            list(itertools.product(domain, repeat=len(indices))) if indices else domain
            for _, domain, indices in self.variables
        ]
        return list(itertools.product(*options))

    def names(self, state):
        names = {"reward": 0.0, "track": 0.0, "ended": False}
        for (name, _, indices), held in zip(self.variables, state, strict=True):
            held = dict(zip(indices, held, strict=True)) if indices else held
            names |= {name: held, f"{name}'": held}
        return names

    def is_terminal(self, state):
        return value(self.terminal, self.names(state))

    def paths(self, state, action):
        """(probability, next state or None after `end`, reward, figure); None if not offered."""
        names = self.names(state) | action.names
        if not value(action.guard, names):
            return None
        moved = [(1.0, names)]
        if action.heading:
            slips = [(p, turn(*action.heading)) for p, turn in SLIPS.values()]
            moved = [(p, {**names, "pos'": one_step(names["pos"], way)}) for p, way in slips]
        block = *action.block, *self.each_step
        return [(p * q, *self._arrive(end)) for p, begun in moved for q, end in run(block, begun)]

    def _arrive(self, names):
        if names["ended"]:
            return None, names["reward"], names["track"]
        if "pos" in names:
            row, col = names["pos'"]
            paid, jumps = {"G": 3, "J": -2}.get(MAP[row][col], 0), MAP[row][col] == "J"
            names = {**names, "reward": names["reward"] + paid}
            names["pos'"] = (0, 0) if jumps else (row, col)
        state = []
        for name, domain, indices in self.variables:
            held = tuple(names[f"{name}'"].values()) if indices else (names[f"{name}'"],)
            require(all(each in domain for each in held))
            state.append(held if indices else held[0])
        return tuple(state), names["reward"], names["track"]


def merged(paths):
    """For each next state its probability, and its mean reward and figure."""
    sums = defaultdict(lambda: [0.0, 0.0, 0.0])
    for probability, target, *figures in paths:
        for place, amount in enumerate((1, *figures)):
            sums[target][place] += probability * amount
    return {
        target: (p, reward / p, figure / p) for target, (p, reward, figure) in sums.items() if p
    }
