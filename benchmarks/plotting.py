"""Plots of solutions and experiments, to PNG: python benchmarks/plotting.py

Each time is the best of several, in one process, with the results at hand. The peer is a short
Matplotlib script with the same figures, panels and resolution, and a constrained layout so that no
label is cut off (a large map does without, since that would double its time). mdpspec draws with
Matplotlib too, so it gains only where it has less to draw.
"""

import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from measuring import SPECS, Row, show
from pairs import model as built
from pairs import race

import mdpspec
from mdpspec.grid import DIRECTIONS
from mdpspec.render.plots import save_valuation

DPI = 150


def on_map(model: mdpspec.Model, figures: np.ndarray) -> np.ndarray:
    cells = np.full(model.grid.number.shape, np.nan)
    cells.flat[model.grid.places] = figures
    return cells


def plain_map(solution: mdpspec.Solution, path: Path) -> None:
    """An arrow in every cell, and its value too where that fits."""
    model, values = solution.model, on_map(solution.model, solution.values)
    down, right = np.array([DIRECTIONS[name] for name in model.actions])[solution.policy].T
    is_small = len(values) <= 20
    figure = Figure(figsize=(6.3, 5.8), layout="constrained") if is_small else Figure((10, 9))
    axes = figure.subplots()
    figure.colorbar(axes.imshow(values), label="value")
    axes.quiver(on_map(model, right), -on_map(model, down))
    for (row, col), value in np.ndenumerate(values) if is_small else ():
        axes.text(col, row + 0.3, f"{value:.2f}", ha="center")
    axes.set_title(model.name)
    figure.savefig(path, dpi=DPI)


def plain_triangles(solution: mdpspec.Solution, path: Path) -> None:
    model, side = solution.model, len(solution.model.grid.number)
    figure = Figure(figsize=(6.3, 5.8) if side < 8 else (10, 9), layout="constrained")
    axes, centres = figure.subplots(), np.argwhere(model.grid.number >= 0) @ [1j, 1]
    ways = np.array([DIRECTIONS[name] for name in model.actions]) @ [1j, 1]
    corners = centres[:, None, None] + ways[:, None] * np.array([0, 0.5 - 0.5j, 0.5 + 0.5j])
    x, y, triangles = corners.real.ravel(), corners.imag.ravel(), np.arange(corners.size)
    figure.colorbar(axes.tripcolor(x, y, triangles.reshape(-1, 3), solution.q.ravel()))
    for (state, action), value in np.ndenumerate(solution.q) if side < 8 else ():
        spot = centres[state] + 0.3 * ways[action]
        axes.text(spot.real, spot.imag, f"{value:.2f}", ha="center")
    axes.set(title=model.name, aspect=1, ylim=(side - 0.5, -0.5))
    figure.savefig(path, dpi=DPI)


def plain_lines(solution: mdpspec.Solution, path: Path) -> None:
    figure = Figure(figsize=(8.5, 6.2), layout="constrained")
    above, below = figure.subplots(2, sharex=True)
    above.plot(solution.values)
    below.plot(solution.policy, drawstyle="steps-mid")
    above.set(title=solution.model.name, ylabel="value")
    below.set(xlabel="wear", ylabel="action")
    figure.savefig(path, dpi=DPI)


def plain_heat_maps(solution: mdpspec.Solution, path: Path) -> None:
    figure, side = Figure(figsize=(12.7, 5.9), layout="constrained"), len(solution.values) ** 0.5
    for axes, name in zip(figure.subplots(1, 2), ("policy", "values"), strict=True):
        cells = getattr(solution, name).reshape(round(side), -1)
        figure.colorbar(axes.imshow(cells, origin="lower"))
        axes.set(title=name, xlabel="milk", ylabel="bread")
    figure.savefig(path, dpi=DPI)


def plain_bars(solution: mdpspec.Solution, path: Path) -> None:
    """The best 24 arms, as mdpspec shows."""
    model, best = solution.model, np.argsort(-solution.model.tables.reward)[:24]
    figure = Figure(figsize=(7.2, 1.6 + 0.36 * len(best)), layout="constrained")
    axes = figure.subplots()
    axes.bar_label(axes.barh([model.actions[arm] for arm in best], model.tables.reward[best]))
    axes.set(title=model.name, xlabel="mean reward")
    figure.savefig(path, dpi=DPI)


def plain_curves(experiment: Any, path: Path) -> None:
    figure = Figure(figsize=(14.1, 4.7), layout="constrained")
    for axes, name in zip(figure.subplots(1, 3), ("return", "regret", "policy_value"), strict=True):
        for result in experiment:
            x, mean, spread = result.curves[name]
            axes.plot(x, mean, label=result.label)
            axes.fill_between(x, mean - 2 * spread, mean + 2 * spread, alpha=0.2)
        axes.set(xlabel="episode", ylabel=name)
    axes.legend()
    figure.savefig(path, dpi=DPI)


def plain_study(experiment: Any, path: Path) -> None:
    axes = Figure(figsize=(7.5, 4.8), layout="constrained").subplots()
    points = [(r.swept["alpha"], r.mean_return, 2 * r.standard_error) for r in experiment]
    axes.errorbar(*zip(*points, strict=True), marker="o", label="sarsa")
    axes.set(title="orchard", xlabel="alpha", ylabel="mean return")
    axes.legend()
    axes.figure.savefig(path, dpi=DPI)


def subjects() -> Iterator[tuple[str, Any, Callable[[Any, Path], None]]]:
    solve, orchard = mdpspec.solve, built("orchard")
    for n in (4, 300, 1000):
        yield f"Map, {n:,} x {n:,}", solve(built("orchard", n=n)), plain_map
    yield "Map of the field, 300 x 300", solve(mdpspec.load(SPECS / "field.mdp")), plain_map
    for n in (4, 60):
        yield f"Q-values, {n} x {n}", solve(built("orchard", n=n)), plain_triangles
    for n in (20, 300_000):
        yield f"One variable, {n + 1:,} states", solve(built("kiln", bricks=n)), plain_lines
    for n in (15, 500):
        yield f"Two variables, {n + 1} x {n + 1}", solve(built("kiosk", shelf=n)), plain_heat_maps
    for n in (10, 1000):
        arms = mdpspec.load(SPECS / "ten_armed_testbed.mdp", k=n)
        yield f"Bandit, {n:,} arms", solve(arms), plain_bars
    for n in (100, 10_000):
        runs = mdpspec.compare(orchard, ["sarsa", "q-learning"], episodes=n, runs=5, seed=0)
        yield f"Learning curves, {n:,} episodes", runs, plain_curves
    sweep = {"alpha": np.linspace(0.05, 0.9, 20).tolist()}
    study = mdpspec.compare(orchard, ["sarsa"], episodes=50, runs=3, seed=0, sweep=sweep)
    yield "Parameter study, 20 points", study, plain_study


def plot_row(job: str, subject: Any, plain: Callable[[Any, Path], None], path: Path) -> Row:
    save = partial(save_valuation, subject, q=True) if plain is plain_triangles else subject.save
    return race(job, lambda: save(path), "Matplotlib", lambda: plain(subject, path))


def rows() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as name:
        yield from (plot_row(*each, Path(name, "a.png")) for each in subjects())


if __name__ == "__main__":
    show(rows())
