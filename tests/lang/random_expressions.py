"""Random well-typed expressions, each as a tree for `naive` and as text for the compiler."""

from lang.naive import CELLS, HEADINGS, MAP, Node

SKIES = ["sun", "rain", "fog"]
SETS = {
    "0..3": [0, 1, 2, 3],
    "-2..2": [-2, -1, 0, 1, 2],
    "1..2": [1, 2],
    "{5, 0, 2}": [5, 0, 2],
    "range(4, -3, -3)": [4, 1, -2],
    "{1, 100000, -7}": [1, 100000, -7],
    "{-9007199254740992, 3, 9007199254740992}": [-(2**53), 3, 2**53],
}
SMALL = [0, 1, 2, 3, -1, -2, 5]
LARGE = [2**31, 94906265, 94906266, 2**53, -(2**53), 2**53 - 1, 2**32, 710, -1000]
TAME_REALS = [0.5, 0.25, 1.5, -0.75, 2.0, 0.0, 1.0, -2.5]
WILD_REALS = [1e308, -1e308, 1e-308, 1e154, 9007199254740994.0, 709.5]
GRIDS = {"{2.0, -1.5, 0.25}": [2.0, -1.5, 0.25], "linspace(-1, 2, 4)": [-1.0, 0.0, 1.0, 2.0]}
ORDERS = ["<", "<=", ">", ">=", "==", "!="]


def node(op, form, *parts):
    return Node(op, parts, form.format(*(part.text for part in parts)))


def constant(value, text=None):
    text = text or (str(value).lower() if isinstance(value, bool) else str(value))
    return Node("constant", (value,), f"({text})" if text.startswith("-") else text)


def name(text):
    return Node("name", (text,), text)


def binary(op, left, right):
    return node(op, f"({{}} {op} {{}})", left, right)


def call(function, *arguments):
    return node(function, f"{function}({', '.join(['{}'] * len(arguments))})", *arguments)


def commas(nodes):
    return ", ".join(each.text for each in nodes)


def pick(items, index):
    if isinstance(items, dict):
        text = "{" + ", ".join(f"{key}: {item.text}" for key, item in items.items()) + "}"
    else:
        text = f"[{commas(items)}]"
    return Node("pick", (items, index), f"{text}[{index.text}]")


TRUE = constant(True)


class Expressions:
    """`names` holds what is in sight, by type. `risk` is the share of choices that may fail."""

    def __init__(self, random, risk):
        self.random, self.risk, self.count = random, risk, 0
        self.names = {kind: [] for kind in ("int", "real", "bool", "sky", "union", "cell", "array")}
        self.indices = []  # Of the arrays.
        self.function = self.formula = self.matrix = None  # What the spec defines, as trees.

    def one_of(self, options):
        return self.random.choice(list(options))

    def dares(self):
        return self.random.randrange(100) >= 100 * (1 - self.risk)

    def fresh(self):
        self.count += 1
        return f"v{self.count}"

    def of(self, kind, depth):
        forms = [getattr(self, form) for form in dir(self) if form.startswith(f"{kind}_")]
        if depth <= 0 or not forms or not self.random.randrange(5):
            return self.leaf(kind)
        return self.one_of([*forms, *forms, lambda d: self.either(kind, d)])(depth - 1)

    def leaf(self, kind):
        if self.names[kind] and self.random.randrange(3):
            return name(self.one_of(self.names[kind]))
        if kind == "cell":
            return call("at", *map(constant, self.one_of(CELLS)))
        wild = {"int": LARGE, "real": WILD_REALS}.get(kind) if self.dares() else None
        tame = {"int": SMALL, "real": TAME_REALS, "bool": [False, True], "sky": SKIES}[kind]
        return constant(self.one_of(wild or tame))

    def either(self, kind, depth):
        form, items = self.random.randrange(4), [self.of(kind, depth) for _ in range(3)]
        if form == 0:
            return node("if", "({1} if {0} else {2})", self.of("bool", depth), *items[:2])
        if form == 1:
            return pick(items, self.index(3, depth))
        if form == 2 and "sky" in self.names["sky"] and self.dares():
            return pick(dict(zip(SKIES[1:], items, strict=False)), name("sky"))
        if form == 2:
            return pick(dict(zip(SKIES, items, strict=True)), self.of("sky", depth))
        keys = self.one_of(keys for keys in SETS.values() if len(keys) == 3)
        return pick(dict(zip(keys, items, strict=True)), self.member(keys, depth))

    def index(self, length, depth):
        index = self.of("int", depth)
        return index if self.dares() else binary("%", index, constant(length))

    def member(self, members, depth):
        if self.dares():
            return self.of("int", depth)
        return pick([constant(each) for each in members], self.index(len(members), depth))

    def positive(self, kind, depth):
        number = self.of(kind, depth)
        return number if self.dares() else binary("+", call("abs", number), constant(1))

    def number(self, depth):
        return self.of(self.one_of(["int", "real"]), depth)

    def probability(self, depth, most=1):
        if self.dares():
            return binary("/", self.of("int", depth), constant(4))
        return binary("/", self.index(5, depth), constant(4 / most))

    def items(self, kind, depth, filtered=True):
        if not self.random.randrange(3):
            items = [self.of(kind, depth) for _ in range(self.random.randint(1, 3))]
            return Node("list", tuple(items), f"[{commas(items)}]")
        counter, source = self.fresh(), self.one_of(list(SETS)[: 7 if self.dares() else 5])
        self.names["int"].append(counter)
        item, test = self.of(kind, depth), TRUE
        if filtered and self.random.randrange(2):
            test = binary(self.one_of(ORDERS), name(counter), self.leaf("int"))
        self.names["int"].pop()
        clause = f"for {counter} in {source}" + (f" if {test.text}" if test is not TRUE else "")
        return Node("for", (counter, SETS[source], item, test), f"[{item.text} {clause}]")

    def int_ring(self, depth):
        return binary(self.one_of("+-*"), self.of("int", depth), self.of("int", depth))

    def int_division(self, depth):
        divisor = self.positive("int", depth)
        divisor = node("negate", "(-{})", divisor) if self.random.randrange(2) else divisor
        return binary(self.one_of(["//", "%"]), self.of("int", depth), divisor)

    def int_power(self, depth):
        exponent = self.one_of([0, 1, 2, 3, 53, 54, 61] if self.dares() else [2, 3])
        return binary("**", self.of("int", depth), constant(exponent))

    def int_function(self, depth, kind="int"):
        function, count = self.one_of([("abs", 1), ("min", 2), ("max", 3), ("clamp", 3)])
        first, *others = [self.of(kind, depth) for _ in range(count)]
        if function == "clamp" and not self.dares():
            others = [call("min", *others), call("max", *others)]
        return call(function, first, *others)

    def int_rounded(self, depth):
        return call(self.one_of(["floor", "ceil", "round"]), self.of("real", depth))

    def int_counted(self, depth):
        return node("count", "(+{})", self.of("bool", depth))

    def int_folded(self, depth, kind="int"):
        function = self.one_of(["sum", "prod", "min", "max"])
        items = self.items(kind, depth, filtered=kind == "int" and function in ("sum", "prod"))
        return call(function, items)

    def int_from_a_list(self, depth):
        items = self.items("int", 0, filtered=False)
        length = len(items.parts if items.op == "list" else items.parts[1])
        return node("element", "{}[{}]", items, self.index(length, depth))

    def remainder(self, modulus):
        """It cannot fail, as a function's argument may: a constant range must be free of faults,
        and of a list only the elements that are picked are worked out."""
        number = self.leaf("int") if self.function else constant(self.one_of(SMALL))
        return binary("%", number, constant(modulus))

    def span(self):
        """A range of up to three integers from 0 to 2, whose ends may vary."""
        return node("range", "{}..{}", self.remainder(2), self.remainder(3))

    def grid(self):
        text = self.one_of(GRIDS)
        return constant(GRIDS[text], text)

    def plain_list(self):
        items = [self.remainder(7) for _ in range(2)]
        return Node("list", tuple(items), f"[{commas(items)}]")

    def int_from_joined_lists(self, depth):
        joined = node("join", "({} + {})", self.plain_list(), self.plain_list())
        if self.random.randrange(2):
            return node("element", "{}[{}]", call("cumsum", joined), self.index(4, depth))
        return call("sum", node("part", "{}[{}..{}]", joined, *self.span().parts))

    def int_over_a_range(self, _depth):
        return call(self.one_of(["sum", "len"]), self.span())

    def int_binomial_coefficient(self, depth):
        return call("comb", binary("%", self.of("int", depth), constant(6)), self.remainder(7))

    def real_nearest(self, depth):
        return call("nearest", self.number(depth), self.grid())

    def int_from_rows(self, depth):
        rows = [[self.leaf("int") for _ in range(self.random.randint(1, 3))] for _ in range(2)]
        rows = [Node("list", tuple(row), f"[{commas(row)}]") for row in rows]
        row = pick(rows, self.index(2, depth))
        if self.random.randrange(3):
            shortest = min(len(each.parts) for each in rows)
            return node("element", "{}[{}]", row, self.index(shortest, depth))
        return call(self.one_of(["len", "sum", "max"]), row)

    def int_from_a_definition(self, depth):
        form = self.random.randrange(3)
        if form == 0 and self.formula:
            return self.formula._replace(text="formula")
        if form == 1 and self.matrix:
            row = node(
                "element", "{}[{}]", self.matrix._replace(text="matrix"), self.index(4, depth)
            )
            return node("element", "{}[{}]", row, self.index(3, depth))
        if not self.function:
            return self.leaf("int")
        arguments = {"a": self.of("int", depth), "b": self.of("int", depth)}
        return Node("call", (self.function, arguments), f"f({commas(arguments.values())})")

    def int_from_the_state(self, depth):
        if self.names["array"]:
            array = name(self.one_of(self.names["array"]))
            return node("element", "{}[{}]", array, self.member(self.indices, depth))
        if self.names["cell"]:
            field = self.one_of(["row", "col"])
            return node(field, "{}." + field, self.of("cell", depth))
        if not self.names["union"]:
            return self.leaf("int")
        union = name(self.one_of(self.names["union"]))
        number, is_off = node("number", "(+{})", union), binary("==", union, constant("off"))
        safely = node("if", "({1} if {0} else {2})", is_off, self.leaf("int"), number)
        return number if self.dares() else safely

    def real_ring(self, depth):
        return binary(self.one_of("+-*"), self.of("real", depth), self.number(depth))

    def real_division(self, depth):
        divisor = self.positive(self.one_of(["int", "real"]), depth)
        if self.random.randrange(3):
            return binary("/", self.number(depth), divisor)
        return binary(self.one_of(["//", "%"]), self.of("real", depth), divisor)

    def real_power(self, depth):
        base = self.positive(self.one_of(["int", "real"]), depth)
        exponent = self.number(depth) if self.dares() else self.leaf("real")
        return node("real power", "({} ** (-{}))", base, exponent)._replace(
            parts=(base, call("negate", exponent))
        )

    def real_function(self, depth):
        function = self.one_of(["sqrt", "log", "exp", "mean", "other"])
        if function == "mean":
            return call("mean", self.items("int", depth, filtered=False))
        if function == "other":
            return self.one_of([self.int_function, self.int_folded])(depth, "real")
        return call(function, self.positive(self.one_of(["int", "real"]), depth))

    def bool_order(self, depth):
        left, right = self.number(depth), self.number(depth)
        left, right = (right, left) if right.op == "constant" else (left, right)  # Not `x == 7`.
        return binary(self.one_of(ORDERS), left, right)

    def bool_logic(self, depth):
        op = self.one_of(["and", "or", "not"])
        if op == "not":
            return node("not", "(not {})", self.of("bool", depth))
        return binary(op, self.of("bool", depth), self.of("bool", depth))

    def bool_member(self, depth):
        text = self.one_of(SETS)
        members = constant(SETS[text], f"({text})")
        if self.names["union"] and self.random.randrange(2):
            more = constant([*SETS[text], "off"], f"({text} | {{off}})")
            return binary(
                "in", name(self.one_of(self.names["union"])), self.one_of([members, more])
            )
        if self.random.randrange(3):
            return binary("in", self.of("int", depth), members)
        return binary("in", self.number(depth), self.items("int", depth, filtered=False))

    def bool_folded(self, depth):
        return call(self.one_of(["any", "all"]), self.items("bool", depth))

    def bool_of_the_state(self, depth):
        if not self.names["cell"]:
            return binary("==", self.of("sky", depth), self.of("sky", depth))
        if self.random.randrange(2):
            return call("is_open", self.of("int", depth), self.of("int", depth))
        floor = [cell for cell in CELLS if MAP[cell[0]][cell[1]] == "."]
        return binary("in", self.of("cell", depth), constant(floor, "floor"))

    def cell_moved(self, depth):
        if self.dares():
            return call("at", self.index(3, depth), self.index(4, depth))
        ways = [constant(self.one_of(HEADINGS)) for _ in range(2)]
        way = pick(ways, self.index(2, depth))
        return call("move", self.of("cell", depth), way, self.index(4, depth))
