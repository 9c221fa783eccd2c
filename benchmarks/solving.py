"""`mdpspec.solve` on a model that is already built, beside Storm and QuantEcon."""

import json
from collections.abc import Callable
from functools import cache, partial
from statistics import geometric_mean

import numpy as np
from measuring import (
    MODELS,
    SCRATCH,
    SPECS,
    Row,
    best_times,
    checked_peer,
    run_process,
    storm_command,
)

import mdpspec

TO_GOAL = 'R{"cost"}min=? [ F "goal" ]'
Timed = tuple[str, float, float]  # A peer's name, its seconds and its value.


def timed(solve: Callable[[], float]) -> tuple[float, float]:
    """The seconds and the value. A solve of under a second is the best of five."""
    values = []
    (seconds,) = best_times(lambda: values.append(solve()), repeats=1)
    if seconds < 1:
        seconds = min(seconds, *best_times(solve, repeats=4))
    return seconds, values[0]


def quantecon(model: "mdpspec.Model", k: int) -> Timed:
    """Modified policy iteration, with `k` evaluation sweeps after each improvement."""
    from quantecon.markov import DiscreteDP

    def solve(program: DiscreteDP, iterations: int = 10**6) -> np.ndarray:
        return program.solve("mpi", epsilon=2e-6, max_iter=iterations, k=k).v

    arrays = model.arrays()
    program = DiscreteDP(*arrays.pairs)
    solve(program, 1)  # Compiles its kernels.
    return "QuantEcon", *timed(lambda: float(arrays.start @ solve(program)))


def storm(name: str, query: str, method: str = "VALUE_ITERATION", **constants: float) -> Timed:
    def solve() -> tuple[float, float]:
        command = storm_command(MODELS / name, query, method, constants)
        answer = json.loads(run_process(*command).output.splitlines()[-1])
        return answer["seconds"], answer["value"]

    first = solve()
    return "Storm", *min([first, *(solve() for _ in range(4 if first[0] < 1 else 0))])


def compared(title: str, model: "mdpspec.Model", peer: Timed) -> Row:
    assert mdpspec.solve(model).error_bound <= 1e-6  # Also builds, and loads the compiled code.
    seconds, value = timed(lambda: mdpspec.solve(model).value)
    name, their_seconds, their_value = peer
    job = f"{title} ({len(model.states):,} states)"
    return Row(job, seconds, checked_peer(name, value, their_value), their_seconds)


@cache
def field() -> Row:
    model = mdpspec.load(SPECS / "field.mdp", n=1000)
    return compared("Field, total cost", model, storm("field.prism", TO_GOAL, n=1000))


@cache
def discounted(title: str, path: str, k: int, **params: float) -> Row:
    model = mdpspec.load(path, **params)
    return compared(f"{title}, discounted", model, quantecon(model, k))


@cache
def tandem_average() -> Row:
    model = mdpspec.load(SPECS / "tandem_average.mdp", capacity=100)
    peer = storm("tandem.prism", 'R{"cost"}min=? [ LRA ]', capacity=100)
    return compared("Tandem, average cost", model, peer)


@cache
def random_model(states: int = 100_000, actions: int = 8, successors: int = 10) -> Row:
    from scipy.sparse import coo_array

    generator, sources = np.random.default_rng(0), np.repeat(np.arange(states), successors)

    def matrix() -> coo_array:
        probabilities = generator.dirichlet(np.ones(successors), states).ravel()
        targets = generator.integers(0, states, len(sources))
        return coo_array((probabilities, (sources, targets)), shape=(states, states))

    matrices = [matrix() for _ in range(actions)]
    model = mdpspec.from_arrays(matrices, generator.random((states, actions)), discount=0.99)
    return compared("Random, discounted", model, quantecon(model, 5))


def mean_of_six() -> Row:
    rows = [measure() for measure in SIX.values()]
    ours, theirs = geometric_mean(r.ours for r in rows), geometric_mean(r.theirs for r in rows)
    return Row("Geometric mean of the six above", ours, "the faster", theirs)


def climb() -> Row:
    peer = storm("climb.prism", TO_GOAL, "OPTIMISTIC_VALUE_ITERATION", top=3000)
    return compared("Climb, total cost", mdpspec.load(MODELS / "climb.mdp", top=3000), peer)


def ridge() -> Row:
    """Storm's plain value iteration is quicker here, but misses the value by 7e-6."""
    peer = storm("ridge.prism", 'Pmax=? [ F "goal" ]', "OPTIMISTIC_VALUE_ITERATION", size=299)
    return compared("Ridge, reachability", mdpspec.load(MODELS / "ridge.mdp", size=299), peer)


def horizon() -> Row:
    """Storm reads the DRN export, whose first line holds the query."""
    model = mdpspec.load(MODELS / "workshop.mdp", shelf=299)
    model.save(path := SCRATCH / "workshop.drn")
    query = path.read_text().partition("\n")[0].removeprefix("// ")
    return compared("Workshop, horizon of 200", model, storm(str(path), query))


SIX = {
    "solve-field": field,
    "solve-discounted": partial(discounted, "Field", SPECS / "field.mdp", 50, n=1000, gamma=0.999),
    "solve-tandem": partial(discounted, "Tandem", SPECS / "tandem.mdp", 100, capacity=1000),
    "solve-average": tandem_average,
    "solve-sales": partial(discounted, "Lost sales", SPECS / "lost_sales.mdp", 10, max_order=20),
    "solve-random": random_model,
}
ROWS = SIX | {
    "solve-six": mean_of_six,
    "solve-queues": partial(
        discounted, "Three queues", MODELS / "three_queues.mdp", 100, capacity=79
    ),
    "solve-climb": climb,
    "solve-ridge": ridge,
    "solve-horizon": horizon,
}
