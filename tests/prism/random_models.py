"""Writes small random PRISM models, with a query for each."""

LABELS = ["", "", "a", "b"]
CHANCES = [["1"], ["1/2", "1/2"], ["p", "1-p"], ["0.2", "0.3", "0.5"], ["@", "1-@"]]


def number(rng, names, depth=2):
    if not depth or rng.random() < 0.4:
        return rng.choice([*names, *names, "1", "2", "N"])
    a, b = (number(rng, names, depth - 1) for _ in range(2))
    return rng.choice(
        [
            f"({a} + {b})",
            f"({a} - {b})",
            f"{a} * {b}",
            f"min({a}, {b})",
            f"max({a}, {b}, 1)",
            f"floor(({a}) / 2)",
            f"mod(max({a}, 0), 3)",
            f"({condition(rng, names, 0)} ? {a} : {b})",
        ]
    )


def condition(rng, names, depth=2):
    if not depth or rng.random() < 0.3:
        left = rng.choice(names) if rng.random() < 0.7 or not depth else number(rng, names, 1)
        right = rng.choice(["0", "1", "2", rng.choice(names)])
        return f"{left} {rng.choice(['=', '!=', '<', '<=', '>', '>='])} {right}"
    a, b = (condition(rng, names, depth - 1) for _ in range(2))
    forms = [f"({a} & {b})", f"({a} | {b})", f"!({a})", f"(({a}) => ({b}))"]
    return rng.choice([*forms, f"(flag | {a})", f"(busy & {a})"])


def command(rng, own, names):
    label, updates = rng.choice(LABELS), []
    share = f"max({rng.choice(names)}, 0)/4"
    chances = rng.choice(CHANCES)
    for chance in chances:
        targets = [name for name in (*own, *["g"] * (not label)) if rng.random() < 0.7]
        values = [
            rng.choice(["0", "1", "2", f"max(0, min(2, {number(rng, names)}))"]) for _ in targets
        ]
        parts = [f"({name}' = {value})" for name, value in zip(targets, values, strict=True)]
        parts += ["(flag' = !flag)"] * (not label and rng.random() < 0.2)
        updates.append(f"{chance.replace('@', share)} : {' & '.join(parts) or 'true'}")
    return f"  [{label}] {condition(rng, names)} -> {' + '.join(updates)};"


def random_model(rng):
    """The text of a model, and a query."""
    kind, names = rng.choice(["mdp", "mdp", "dtmc"]), ["x", "y", "z", "w", "g"]
    first, second = (
        [command(rng, own, names) for _ in range(rng.randint(2, 5))] for own in (["x"], ["z", "w"])
    )
    labels = [each for each in LABELS[1:] if f"[{each}]" in "".join(first + second)]
    rewards = [f"  {condition(rng, names)} : {rng.choice(['1', '0.5', 'x'])}; // in a state"]
    rewards += [f"  [{each}] {condition(rng, names)} : 2;" for each in labels]
    lines = [
        kind,
        "const int N = 2; const double p = 0.3;",
        "global g : [0..2] init 1; global flag : bool;",
        "formula busy = x + g > 1;",
        *("module one x : [0..2];", *first, "endmodule"),
        "module two = one [x=y, y=x] endmodule",
        *("module three z : [-1..2] init 0; w : [0..2];", *second, "endmodule"),
        *('rewards "r"', *rewards, "endrewards"),
        f'label "goal" = x = {rng.randint(0, 2)} & {condition(rng, names)};',
    ]
    holding, sense = condition(rng, names), rng.choice(["min", "max"]) * (kind == "mdp")
    operator, path = rng.choice(
        [
            ("P", 'F "goal"'),
            ("P", f'{holding} U "goal"'),
            ("P", f'F<={rng.randint(0, 4)} "goal"'),
            ("P", f'{holding} U<=3 "goal"'),
            ("R", 'F "goal"'),
            ("R", 'F "goal" | "deadlock" | z = 2'),
            ("T", 'F "goal" | w = 1'),
            ("R", f"C<={rng.randint(1, 5)}"),
            ("R", "Cdiscount=0.9"),
            ("R", "LRA"),
            ("LRA", '"goal"'),
        ]
    )
    return "\n".join(lines), f"{operator}{sense}=? [{path}]"
