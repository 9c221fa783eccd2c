"""Random well-typed specs, built from a source of choices such as `random.Random`."""

import copy
from textwrap import indent

from hypothesis import strategies as st
from lang import naive
from lang.naive import Action, Node, Spec, Variable
from lang.random_expressions import (
    SETS,
    SKIES,
    TRUE,
    Expressions,
    binary,
    call,
    commas,
    constant,
    name,
    node,
)

MOST_PATHS = 100
GRID = """grid \"\"\"
{}
\"\"\"
cell floor "."
cell block "#": wall
cell home "S"
cell gift "G": reward 3
cell spring "J": cost 2, jump to home
""".format("\n".join(naive.MAP))
SLIP = "slip " + ", ".join(f"{way} {p}" for way, (p, _) in naive.SLIPS.items())


def specs(risks=(0, 0.03, 0.2)):
    return st.builds(random_spec, st.randoms(use_true_random=False), st.sampled_from(risks))


def random_spec(random, risk):
    return _Writer(random, risk).spec()


def _headed(head, block):
    return f"{head}:\n" + indent("\n".join(each.text for each in block) or "pass", "    ")


class _Writer(Expressions):
    def spec(self):
        self.variables, self.lines = {}, ["let skies = {sun, rain, fog}"]
        self.set_already, self.changing = set(), []
        self._define()
        self._declare()
        self.formula = binary("+", name("x"), self.of("int", 1))
        self.lines.append(f"let formula = {self.formula.text}")
        terminal = self.of("bool", 1) if self.random.randrange(4) == 3 else constant(False)
        self.lines.append(f"terminal when {terminal.text}")
        actions = [each for number in range(2) for each in self._action(f"act{number}")]
        each_step = self._body(1)
        self.lines += [_headed("each step", each_step), "discount 0.5"]
        return Spec(
            "\n".join(self.lines), list(self.variables.values()), actions, each_step, terminal
        )

    def _define(self):
        """A matrix, which the compiler works out before the run, and a function."""
        matrix = binary(self.one_of(["+", "-", "*", "//", "%"]), name("i"), name("j"))
        for counter, source in (("j", "range(4, -3, -3)"), ("i", "0..3")):
            text = f"[{matrix.text} for {counter} in {source}]"
            matrix = Node("for", (counter, SETS[source], matrix, TRUE), text)
        self.matrix, self.names["int"] = matrix, ["a", "b"]
        self.function, self.names["int"] = self.of("int", 2), []
        self.lines += [f"let matrix = {matrix.text}", f"def f(a, b) = {self.function.text}"]

    def _declare(self):
        extra, domain = self.one_of(["flag", "sky", "u", "q", "pos"]), self.one_of(SETS)
        if extra == "pos":
            self.lines.append(GRID)
            self._variable("pos", "cell", naive.CELLS, None)
        self._variable("x", "int", SETS[domain], f"x: {domain}")
        if extra == "q":
            self.indices = SETS["1..2"]
            self._variable("q", "array", [2, 0], "q[1..2]: {2, 0}")
        elif extra == "u":
            self._variable("u", "union", [1, 2, "off"], "u: 1..2 | {off}")
        elif extra == "sky":
            self._variable("sky", "sky", SKIES, "sky: skies")
        elif extra == "flag":
            self._variable("flag", "bool", [False, True], "flag: bool")

    def _variable(self, text, kind, domain, declaration):
        self.variables[text] = Variable(text, domain, self.indices if kind == "array" else None)
        self.names[kind].append(text)
        self.lines += [f"state {declaration}"] if declaration else []

    def _action(self, text):
        if "pos" in self.variables and text == "act0":
            ways = self.random.sample(list(naive.HEADINGS), 2)
            block = self._body(2, set_already={"pos"})
            self.lines += [_headed(f"moves {', '.join(ways)}", block), SLIP]
            return [Action(way, {}, naive.HEADINGS[way], TRUE, block) for way in ways]
        if text == "act0":
            block = self._body(3)
            self.lines.append(_headed(f"action {text}", block))
            return [Action(text, {}, None, TRUE, block)]
        members = self.one_of(["1..2", "range(4, -3, -3)"])
        self.names["int"].append("k")
        guard, block = self.of("bool", 1), self._body(2)
        self.names["int"].remove("k")
        self.lines.append(_headed(f"action {text}(k: {members}) when {guard.text}", block))
        return [Action(f"{text}({k})", {"k": k}, None, guard, block) for k in SETS[members]]

    def _body(self, most, set_already=frozenset()):
        outside, self.paths, self.repeats = copy.deepcopy(self.names), MOST_PATHS ** (most / 3), 1
        self.set_already |= set_already
        for names in self.names.values():
            names += [f"{each}'" for each in names if each in self.variables]
        block = self._block(2, most + 1)
        self.names = outside
        return block

    def _block(self, depth, most=2):
        outside, changing = copy.deepcopy(self.names), list(self.changing)
        forms = [self._next_value, self._next_value, self._payment, self._local, self._rare]
        forms += [self._if, self._chance, self._for, self._while] if depth else []
        block = [s for _ in range(self.random.randint(1, most)) for s in self.one_of(forms)(depth)]
        self.names, self.changing = outside, changing
        return tuple(block)

    def _may_branch(self, ways):
        """Keeps the number of paths within what `naive` can follow."""
        if ways**self.repeats > self.paths:
            return False
        self.paths /= ways**self.repeats
        return True

    def _law(self, kind):
        if kind == "bool":
            return call("bernoulli", self.probability(1))
        if kind == "real" and self.random.randrange(2):
            return call(
                "between",
                binary("/", binary("%", self.leaf("int"), constant(9)), constant(4)),
                self.grid(),
            )
        form = self.random.randrange(4) if kind == "int" else 0
        if form == 3:
            return node(
                "among", "uniform({})", node("range", "{}..{}", constant(0), self.remainder(3))
            )
        if form == 1:
            return call("binomial", call("min", self.index(3, 1), constant(2)), self.probability(1))
        items = [self.positive("int", 1) if form else self.of(kind, 1) for _ in range(3)]
        text = "categorical(normalize([{}]))" if form else "uniform([{}])"
        return Node("normalize" if form else "uniform", tuple(items), text.format(commas(items)))

    def _setting(self, keyword, target, index, source, draws=False):
        written = keyword + target + (f"[{index.text}]" if index else "")
        text = f"{written} {'~' if draws else '='} {source.text}"
        return Node("draw" if draws else "set", (target, index, source), text)

    def _next_value(self, _depth):
        text, domain, indices = self.one_of(self.variables.values())
        kind = {"flag": "bool", "sky": "sky", "pos": "cell"}.get(text, "int")
        index, draws = indices and self.member(indices, 1), self._may_branch(3)
        if kind != "int":
            source = self._law(kind) if draws else self.of(kind, 2)
        elif draws:
            items = [self.member(domain, 1) for _ in range(2)]
            source = Node("uniform", tuple(items), f"uniform([{commas(items)}])")
        else:
            source = self.member(domain, 2)
        setting = self._setting("", f"{text}'", index, source, draws)
        if text not in self.set_already:
            self.set_already.add(text)
            return [setting]
        test = self.of("bool", 1)  # A value that is always replaced unread would be an error.
        return [Node("if", ([test], [(setting,)]), _headed(f"if {test.text}", [setting]))]

    def _payment(self, _depth, amount=None):
        amount = amount or self.number(3)
        words, figure, sign = self.one_of(
            [("reward", "reward", 1), ("cost", "reward", -1), ("track seen =", "track", 1)]
        )
        return [Node("pay", (figure, sign, amount), f"{words} {amount.text}")]

    def _local(self, depth):
        if self.changing and self.random.randrange(2):
            target, kind = self.one_of(self.changing)
            return [self._setting("", target, None, self.of(kind, 2))]
        target, kind = self.fresh(), self.one_of(["int", "int", "real", "bool"])
        keyword, draws = self.one_of(["let ", "var "]), self._may_branch(3)
        source = self._law(kind) if draws else self.of(kind, 2)
        self.names[kind].append(target)
        self.changing += [(target, kind)] if keyword == "var " else []
        setting = self._setting(keyword, target, None, source, draws)
        return [setting, *self._payment(depth, binary("+", self.number(1), name(target)))]

    def _rare(self, depth):
        test = self.of("bool", 2)
        if self.dares():
            return [node("assert", "assert {}", test)]
        if self.random.randrange(2):
            return self._payment(depth)
        ending = (Node("end", (), "end"),)
        return [Node("if", ([test], [ending]), _headed(f"if {test.text}", ending))]

    def _if(self, depth):
        tests = [self.of("bool", 2) for _ in range(self.one_of([1, 2, 5]))]
        heads = [f"{'elif' if at else 'if'} {test.text}" for at, test in enumerate(tests)]
        if self.random.randrange(2):
            tests, heads = [*tests, TRUE], [*heads, "else"]
        blocks = [self._block(depth - 1, 1) for _ in tests]
        return [Node("if", (tests, blocks), "\n".join(map(_headed, heads, blocks)))]

    def _chance(self, depth):
        if not self._may_branch(3):
            return self._payment(depth)
        weights = [self.probability(1, most=0.5) for _ in range(2)]
        blocks = [self._block(depth - 1, 1) for _ in range(3)]
        branches = "\n".join(map(_headed, [*(w.text for w in weights), "else"], blocks))
        return [Node("chance", (weights, blocks), "chance:\n" + indent(branches, "    "))]

    def _for(self, depth):
        counter, source = self.fresh(), self.one_of(["1..2", "{5, 0, 2}", "range(4, -3, -3)"])
        self.names["int"].append(counter)
        block = self._repeated(3, depth)
        if self.random.randrange(2):
            test, leaving = self.of("bool", 1), (Node("break", (), "break"),)
            block = Node("if", ([test], [leaving]), _headed(f"if {test.text}", leaving)), *block
        self.names["int"].remove(counter)
        members, before = SETS[source], []
        if self.random.randrange(2):  # The end is named first, since the body may not change it.
            last = self.fresh()
            before = [
                self._setting("let ", last, None, binary("%", self.of("int", 1), constant(4)))
            ]
            members = node("range", "{}..{}", constant(1), name(last))
            source = members.text
        text = _headed(f"for {counter} in {source}", block)
        return [*before, Node("for", (counter, members, block), text)]

    def _while(self, depth):
        counter = self.fresh()
        first = self._setting("var ", counter, None, constant(0))
        self.names["int"].append(counter)
        test = binary("and", binary("<", name(counter), constant(2)), self.of("bool", 1))
        count = self._setting("", counter, None, binary("+", name(counter), constant(1)))
        block = *self._repeated(2, depth), count
        return [first, Node("while", (test, block), _headed(f"while {test.text}", block))]

    def _repeated(self, rounds, depth):
        self.repeats *= rounds
        block = self._block(depth - 1)
        self.repeats //= rounds
        return block
