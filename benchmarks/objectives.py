"""Each objective, method and form of policy: python benchmarks/objectives.py [GROUP...]

Times are the best of several calls in a warm process, with the model built on both sides. A row
shows the fastest peer that comes within 2e-6 of our proven value; no peer's answer carries a bound.
Storm tries plain, optimistic and topological value iteration, and QuantEcon's modified policy
iteration several depths. A policy's peers are QuantEcon's `evaluate_policy`, SciPy's BiCGSTAB and
Storm, which is handed the finished chain; for a function, the time to call it in every state is
added. The command's peer is a script that gets finished arrays and uses QuantEcon, SciPy and `csv`.
"""

import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import objectives_peers as peers
from measuring import MDPSPEC, Row, run_process, show

import mdpspec

MODELS = Path(__file__).parent / "models"
SMALL, LARGE, PROGRAMMED = 9, 299, 49  # Each side of the square of states, less one.
DISCOUNT, HORIZON = "discount 0.98", 200

Job = Callable[[], float]


def workshop(shelf: int, objective: str) -> Any:
    return mdpspec.loads((MODELS / "workshop.mdp").read_text() + objective, shelf=shelf)


def timed(job: Job) -> tuple[float, float]:
    """The least time, and the value. Only a quick job is repeated."""
    times: list[float] = []
    while not times or (sum(times) < 0.3 and len(times) < 200):
        began, value = time.perf_counter(), job()
        times.append(time.perf_counter() - began)
    return min(times), value


def race(title: str, model: Any, ours: Callable[[], Any], rivals: list[tuple[str, Job]]) -> Row:
    for _ in range(3):  # Compiled code is loaded once enough work has been done.
        seconds, value = timed(lambda: ours().value)
    assert ours().error_bound <= 1e-6
    results = [(name, *timed(job)) for name, job in rivals]
    offs = [abs(abs(found) - abs(value)) for _, _, found in results]
    (name, theirs, _), off = min(
        zip(results, offs, strict=True), key=lambda pair: (pair[1] > 2e-6, pair[0][1])
    )
    name += f" (off by {off:.0e})" * (off > 2e-6)
    return Row(
        f"{title} ({len(model.states):,} states)", 1e3 * seconds, name, 1e3 * theirs, "ms", 2
    )


def horizon(folder: Path) -> Iterator[Row]:
    for shelf in (LARGE, SMALL):
        model = workshop(shelf, f"horizon {HORIZON}")
        rivals = [peers.backward_induction(model), *peers.storm(model, folder, peers.PLAIN)]
        yield race(f"Horizon of {HORIZON}", model, partial(mdpspec.solve, model), rivals)


def reach(_folder: Path) -> Iterator[Row]:
    for size in (LARGE, SMALL):
        model = mdpspec.load(MODELS / "ridge.mdp", size=size)
        rivals = peers.storm_reach(MODELS / "ridge.prism", size)
        yield race("Chance of reaching a goal", model, partial(mdpspec.solve, model), rivals)


def average(folder: Path) -> Iterator[Row]:
    for shelf in (LARGE, SMALL):
        model = workshop(shelf, "objective average")
        rivals = peers.storm(model, folder, peers.PLAIN)
        yield race("Average cost", model, partial(mdpspec.solve, model), rivals)


def methods(_folder: Path) -> Iterator[Row]:
    for method in (None, "value-iteration", "policy-iteration", "modified-policy-iteration"):
        for shelf in (LARGE, SMALL) if method else (SMALL,):
            model = workshop(shelf, DISCOUNT)
            ours, rivals = (
                partial(mdpspec.solve, model, method=method),
                peers.methods(model, method),
            )
            yield race(
                f"Discounted, by {f'`{method}`' if method else 'default'}", model, ours, rivals
            )
    for shelf in (PROGRAMMED, SMALL):
        model = workshop(shelf, DISCOUNT)
        ours = partial(mdpspec.solve, model, method="linear-program")
        yield race("Discounted, by `linear-program`", model, ours, peers.programs(model))


def scarcer(state: Any) -> int:
    """The spec's policy of that name."""
    return 4 if state.bolts < min(state.nuts, 3) else 0 if state.nuts < 4 else 2


def policies(folder: Path) -> Iterator[Row]:
    for shelf in (LARGE, SMALL):
        model = workshop(shelf, DISCOUNT)
        actions = model.policy_actions("scarcer")
        offered = model.by_action(np.ones(len(model.tables.action)))
        chances = (
            0.9 * np.eye(len(model.actions))[actions] + 0.1 * offered / offered.sum(1)[:, None]
        )
        fixed, mixed = (peers.evaluations(model, each, folder) for each in (actions, chances))
        calling = [(name, peers.after_calling(scarcer, shelf, job)) for name, job in fixed]
        for title, policy, rivals in (
            ("a named policy", "scarcer", fixed),
            ("an array of actions", actions, fixed),
            ("an array of probabilities", chances, mixed),
            ("a function", scarcer, calling),
        ):
            yield race(f"Evaluate {title}", model, partial(mdpspec.evaluate, model, policy), rivals)


def files(folder: Path) -> Iterator[Row]:
    spec, arrays, best = folder / "workshop.mdp", folder / "arrays.npz", folder / "best.csv"
    spec.write_text((MODELS / "workshop.mdp").read_text() + DISCOUNT)
    for shelf in (LARGE, SMALL):
        peers.save_arrays(workshop(shelf, DISCOUNT), arrays)
        for option, theirs in (("-o", folder / "theirs.csv"), ("--policy", best)):
            ours = MDPSPEC, "solve", spec, f"--set=shelf={shelf}", "--json", option, best
            script = sys.executable, peers.__file__, arrays, option, theirs
            times = [min(run_process(*each).seconds for _ in range(2)) for each in (ours, script)]
            title = f"`solve {option} FILE.csv`, whole process ({(shelf + 1) ** 2:,} states)"
            yield Row(title, times[0], "a QuantEcon script", times[1], target=2)


def rows(names: list[str] | None = None) -> Iterator[Row]:
    peers.warm_up(workshop(SMALL, DISCOUNT))
    with tempfile.TemporaryDirectory() as folder:
        for group in (horizon, reach, average, methods, policies, files):
            if not names or group.__name__ in names:
                yield from group(Path(folder))


if __name__ == "__main__":
    show(rows(sys.argv[1:]))
