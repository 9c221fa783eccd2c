"""Values and expressions. Where Python has the same expression, Python gives the answer."""

import math

import lark
import numpy as np
import pytest
from lang.shorthand import load, mean_reward, paid, value
from support import run_cli

import mdpspec
from mdpspec.lang.syntax import grammar

AS_IN_PYTHON = [
    "1 + 2 * n - 4 / 8",
    "-n ** 2 + 2 ** -1 + 2 ** n + n ** 0",
    "2 ** 3 ** 2 / n",
    "-7 // n + -7 % n + 7 % -n + 7 // -n",
    "7.5 // n + -7.5 % n",
    "1_000 + 1e-3 + 2.5E2 * n",
    "1 < n <= 3 != 4",
    "not n == 3 or n > 1 and n < 3",
    "(n > 1) + (n > 2) * 10",
    "1 if n < 2 else 2 if n < 3 else 3",
    "n != 3 and 1 / (n - 3) > 0",
    "round(0.5) + round(n / 2) * 10 + round(n - 0.5) * 100 + round(-n / 2) * 1000",
    "floor(-n / 2) * 10 + ceil(-n / 2)",
    "sqrt(n) + exp(n) + log(n) + abs(-n) + n ** 0.5",
    "min(n, 2, 7) + max(n, 2.5) + min([n, 9]) + max(k * n for k in [1, -2])",
    "sum(k * n for k in range(10, 0, -3)) + prod([n, 2, 0.5]) + len([n, n])",
    "sum([]) + prod([]) + any([]) + all([]) * 10 + n",
    "sum(i * j * n for i in range(4) for j in range(i) if j != 1)",
    "sum(k for k in range(9) if k % n == 0 if k > 0) + len([k for k in range(9) if k < n])",
    "max(k for k in range(9) if k < n) + min(k / 2 for k in range(9) if k > n)",
    "any(k == n for k in range(4)) + all(k < n for k in range(4)) * 10",
    "[[1, 2], [3, 4, 5, 6]][n - 2][n]",
    "[[i * j for j in range(5)] for i in range(5)][n][n - 1]",
    "[k * k for k in range(20) if k % 3 == 1][n]",
    "{1: 10, 3: 30.5}[n] + {k: k * k for k in range(5)}[n] + len({1: 2, 3: 4})",
    "{1: {2: 5}, 3: {4: 7, 3: 9}}[n][n]",
    '{"a": [1, 2], "b": [3, 4, 5, 6]}["b" if n > 1 else "a"][n]',
    "(n in [1, 3]) + (n not in {1, 2}) * 10 + (n in range(0, 9, 2)) * 100 + (n in {3: 0}) * 1000",
    "(n / 3 in {1, 2}) + ([n, 1] == [3, 1]) * 10 + ([n, 1] in [[0, 0], [3, 1]]) * 100",
    "sum(key for key in {1: 5, 2: 6}) * n",
    "sum([1, 2] if n > 2 else [3, 4, 5])",
    "len({k % 3 for k in range(9)}) * n",
]


@pytest.mark.parametrize("declaration", ["param n = 3", "state n: -9..9 = 3"])
@pytest.mark.parametrize("expression", AS_IN_PYTHON)
def test_as_in_python(expression, declaration):
    functions = {
        name: getattr(math, name) for name in ("floor", "ceil", "sqrt", "exp", "log", "prod")
    }
    wanted = float(eval(expression, {"n": 3, **functions}))
    assert paid(expression, declaration) == pytest.approx(wanted)


@pytest.mark.parametrize(
    ("expression", "wanted"),
    [
        ("len(0..20)", 21),
        ("sum(1..2 + 2)", 10),
        ("len(0..2 | 2..4 | {9})", 6),
        ("({5, 1} | 0..2)[2]", 0),
        ("len(3..2) + len(bool)", 2),
        ("2 in 0..1 | {2}", 1),
        ("clamp(7, 0, 5) + clamp(-0.5, 0, 1)", 5),
        ("mean([1, 2, 6])", 3),
        ("normalize([1, 3])[1] + normalize({1: 2, 5: 6})[1]", 1),
        ("true + true", 2),
        ("2 ** 53 - 1", 2**53 - 1),
        ("[10, 20][true]", 20),
    ],
)
def test_beyond_python(expression, wanted):
    assert paid(expression) == wanted


@pytest.mark.parametrize(
    "expression",
    [
        "1 // (n - 3)",
        "1 % (n - 3)",
        "1 / (n - 3.0)",
        "(n - 3) ** -1",
        "(-n) ** 0.5",
        "sqrt(-n)",
        "log(n - 3)",
        "exp(n * 300)",
        "n * 2 ** 52",
        "n * 2 ** 40 * 2 ** 40 * 0",
        "prod(n * 2 ** 30 + 2 ** 32 - 3 * 2 ** 30 for k in 1..2)",
        "n ** 40",
        "floor(n * 1e16)",
        "n * 1e308",
        "[1, 2, 3][n]",
        "[1, 2, 3][2 - n]",
        "[0 for k in 0..2][n]",
        "len([[1], [2]][n])",
        "{k: 0 for k in 0..2}[n]",
        "(1 // (n - 3)) in -9..9",
        "(1 // (n - 3)) ** 0",
        "mean(k for k in 0..2 if k > n)",
    ],
)
@pytest.mark.parametrize("declaration", ["param n = 3", "state n: -9..9 = 3"])
def test_faults(expression, declaration):
    with pytest.raises(mdpspec.SpecError):
        paid(expression, declaration)


def test_a_branch_that_parameters_rule_out_may_have_faults():
    assert paid("max(extra) + extra[0] if len(extra) > 0 else 4", "param extra = []") == 4


def test_declarations_come_in_any_order_and_override_built_in_names():
    text = """
        action max(up: 1..time): reward max(up) + cells
        horizon time
        def max(k) = twice(k) + stop
        def twice(k) = 2 * k
        let cells = stop + 1
        param stop = 1
        param time = 3
    """
    assert value(text) == 3 * (7 + 2)


def test_words_that_are_not_reserved_stay_free():
    text = """
        param cost = 2
        param start = 1
        state left: 0..3 = start
        state track[0..1]: bool = false
        action stop(cell: 1..2):
            let state = cost * left * cell
            track'[0] = true
            cost state + track'[0]
            end
    """
    assert value(text) == 3


def test_names_are_normalised_and_lines_continue_in_brackets():
    text = '\ufeffparam ﬁ = [1, # one\r\n  2,\r\n]\r\naction 行く:\r\n\treward fi[1]\r\n\tend # "'
    assert mdpspec.solve(mdpspec.loads(text)).value == 2


def test_a_formula_reads_the_start_of_the_step():
    declarations = "state x: 0..5 = 2\nlet double = 2 * x"
    assert mean_reward("x' = 5\nreward double + 100 * x'", declarations) == 504


def test_a_symbol_may_lie_in_several_domains():
    declarations = """
        state a: {low, high} = low
        state b: {low, mid} = low
        param target = mid
    """
    assert paid("(a == b) + 10 * (a == target) + 100 * (b != mid)", declarations) == 101


def test_records_hold_values_of_several_types():
    declarations = """
        let kinds = {small, large}
        let jobs = [
            {"kind": small, "pay": 2.5, "due": true}, {"kind": large, "pay": 4, "due": false}
        ]
        state job: 0..1 = 1
    """
    assert paid('jobs[job]["pay"] * (jobs[job]["kind"] == large)', declarations) == 4
    assert paid('sum(each["pay"] for each in jobs if each["due"])', declarations) == 2.5


@pytest.mark.parametrize(
    ("expression", "wanted"),
    [
        ("(a if side == 0 else b)[1]", 4),
        ("[a, b][side][2]", 5),
        ("normalize(b)[1]", 4 / 15),
        ("lead(b)", 4),
        ("(b == [4, 5, 6]) + len(a) + max(a) + (5 in b)", 8),
    ],
)
def test_an_array_keeps_its_indices(expression, wanted):
    declarations = """
        state a[1..3]: 0..9 = [1, 2, 3]
        state b[1..3]: 0..9 = [4, 5, 6]
        state side: 0..1 = 1
        def lead(row) = row[1]
    """
    assert paid(expression, declarations) == pytest.approx(wanted)


def test_a_huge_range_is_never_listed():
    declarations = "state x: 0..1 | {off} = 1"
    assert paid("(x in 0..10 ** 15) + (0..10 ** 15)[7]", declarations) == 8


TUNABLE = """
    param weights = [1, 2]
    param mode = slow
    param label = "a"
    param rates = {slow: 1, fast: 10}
    let modes = {slow, fast}
    action go:
        reward sum(weights) * rates[mode] + 0.5 * (label == "b")
        end
"""


def test_parameters_from_python():
    given = {"weights": np.array([1.5, 2.5, 3]), "mode": "fast", "label": "b"}
    assert value(TUNABLE, **given) == 70.5
    assert value(TUNABLE, weights=range(5), rates={"slow": 2}) == 20


def test_integers_among_reals_stay_integers_in_a_column_of_their_own():
    text = """
        param roads = []
        state town: 0..2 = 0
        action drive:
            town' = roads[town][0]
            cost roads[town][1]
        terminal when town == 2
    """
    assert value(text, roads=[[1, 0.5], [2, 2.25]]) == 2.75


def test_parameters_from_the_command_line(tmp_path):
    (tmp_path / "s.mdp").write_text(load(TUNABLE).source.text)
    settings = ["weights=[k / 2 for k in 1..4]", "mode=fast", 'label="b"', "rates={fast: 3}"]
    done = run_cli("solve", tmp_path / "s.mdp", "--json", *(f"--set={each}" for each in settings))
    assert '"value": 15.5' in done.stdout


@pytest.mark.parametrize(
    "given",
    [None, math.nan, 2**60, {1: object()}, [[1], None], {(1, 2): 3}, {(1, 2), 3}, range(10**30)],
)
def test_parameters_that_the_language_has_no_value_for(given):
    with pytest.raises(mdpspec.SpecError):
        load(TUNABLE, weights=given)


def test_a_spec_without_a_folder_reads_no_files():
    with pytest.raises(mdpspec.SpecError, match="has no folder, so it cannot read files"):
        paid("1", 'let data = file("data.json")')


def test_data_files(tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data" / "shop.json").write_text(
        '{"price": {"dry": 2, "wet": 0.5}, "demand": {"1": 0.25, "3": 0.75}, "open": [true, false]}'
    )
    (tmp_path / "days.csv").write_text("sky,share\ndry,0.6\nwet,0.4\n")
    (tmp_path / "s.mdp").write_text(
        'let shop = file("data/shop.json")\n'
        'let days = file("days.csv")\n'
        "state sky: {dry, wet}\n"
        "start:\n"
        '    day ~ categorical(days["share"])\n'
        '    sky = days["sky"][day]\n'
        "action sell:\n"
        '    units ~ categorical(shop["demand"])\n'
        '    if shop["open"][0]: reward units * shop["price"][sky]\n'
        "    end\n"
    )
    assert mdpspec.solve(mdpspec.load(tmp_path / "s.mdp")).value == pytest.approx(2.5 * 1.4)


def test_members_of_a_set_may_happen_to_be_equal():
    assert paid("len({0, n - 1})", "param n = 1") == 1


def test_the_grammar_has_no_conflicts():
    class NoLexer(lark.lexer.Lexer):  # The tokens come from our own scanner.
        __init__ = lex = lambda *_: None

    assert lark.Lark(grammar.TEXT, parser="lalr", lexer=NoLexer, start=grammar.STARTS, strict=True)


def test_a_chain_too_deep_for_python_is_refused():
    with pytest.raises(mdpspec.SpecError, match="nests too deeply"):
        paid(" + ".join(["x"] * 6000), "state x: 0..1")
