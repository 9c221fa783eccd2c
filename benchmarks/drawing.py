"""Graphs, frames, animations and the report: python benchmarks/drawing.py

Each time is the best of several, in one process, with the model built beforehand. The peer of a
graph is networkx's export to Graphviz with a label on every edge. That is less work: it ignores the
map, and has no action dots, tiles, tooltips or key. Of a model that is too large to draw, it gets
the states that mdpspec shows. Frames are drawn at each library's own size. The peer of the report
solves the model with mdpspec, and joins a plain plot, such a graph and the spec in a static page;
our report also runs value iteration for its slider, and lists each state's outcomes.
"""

import base64
import os
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import gymnasium
import networkx
from measuring import MDPSPEC, SPECS, Row, run_process, show
from pairs import model as built
from pairs import race, size
from PIL import Image
from plotting import plain_heat_maps, plain_map
from pygments import formatters, highlight, lexers

import mdpspec

FRAMES = 300
SCRIPT = """
import sys, gymnasium, networkx
graph = networkx.MultiDiGraph()
for state, offers in gymnasium.make("FrozenLake-v1").unwrapped.P.items():
    for action, outcomes in offers.items():
        for chance, after, reward, _ in outcomes if len(outcomes) > 1 else ():
            graph.add_edge(state, after, label=f"{action}, {chance:.3g}, {reward}")
networkx.nx_agraph.to_agraph(graph).draw(sys.argv[1], prog="dot")
"""


def play(env: gymnasium.Env) -> None:
    env.reset(seed=0)
    env.action_space.seed(0)
    for _ in range(FRAMES):
        if any(env.step(env.action_space.sample())[2:4]):
            env.reset()
        env.render()


def plain_gif(env: gymnasium.Env, steps: int, path: Path) -> None:
    env.reset(seed=0)
    env.action_space.seed(0)
    frames = [Image.fromarray(env.render())]
    for _ in range(steps):
        if any(env.step(env.action_space.sample())[2:4]):
            env.reset()
        frames.append(Image.fromarray(env.render()))
    frames[0].save(path, save_all=True, append_images=frames[1:], duration=400, loop=0)


def frame_rows(name: str, peer: str, path: Path) -> Iterator[Row]:
    model = mdpspec.load(SPECS / f"{name}.mdp")
    ours = model.env(render_mode="rgb_array")
    latest = max(key for key in gymnasium.registry if key.startswith(f"{peer}-"))
    theirs = gymnasium.make(latest, render_mode="rgb_array")
    row = race(f"{name}: `rgb_array`", lambda: play(ours), "Gymnasium", lambda: play(theirs))
    yield row._replace(ours=FRAMES / row.ours, theirs=FRAMES / row.theirs, unit="frames/s")
    episode = mdpspec.play(model, "random", seed=0, steps=100)
    yield race(
        f"{name}: GIF of {len(episode.actions)} steps",
        lambda: mdpspec.save_gif(model, episode, path),
        "Gymnasium and Pillow",
        lambda: plain_gif(theirs, len(episode.actions), path),
    )


def opened_states(model: mdpspec.Model) -> set[int]:
    return {choice.state for choice in model.draw().excerpt.choices}


def plain_graph(model: mdpspec.Model, states: set[int], path: Path) -> None:
    graph = networkx.MultiDiGraph()
    for state in states:
        graph.add_node(state, label=str(model.states[state]))
        for action in model.offered(state):
            for chance, after, reward, _ in model.outcomes(state, action):
                label = f"{model.actions[action]}, {chance:.3g}, {reward:.3g}"
                graph.add_edge(state, after, label=label)
    if path.suffix == ".dot":
        networkx.nx_agraph.write_dot(graph, path)
    else:
        networkx.nx_agraph.to_agraph(graph).draw(path, prog="dot")


def graph_row(model: mdpspec.Model, path: Path) -> Row:
    states, job = opened_states(model), f"Graph to {path.suffix[1:].upper()}: {size(model)}"
    return race(
        job,
        lambda: model.draw().save(path),
        "networkx and Graphviz",
        lambda: plain_graph(model, states, path),
    )


def command_row(path: Path) -> Row:
    """The script reads Gymnasium's lake, since it has no other source of a model."""
    return race(
        "`mdpspec graph` of FrozenLake to SVG, whole process",
        lambda: run_process(MDPSPEC, "graph", SPECS / "frozen_lake.mdp", "-o", path),
        "a script with Gymnasium, networkx and Graphviz",
        lambda: run_process(sys.executable, "-c", SCRIPT, path),
    )


def plain_report(model: mdpspec.Model, states: set[int], path: Path) -> None:
    picture, graph = path.with_suffix(".png"), path.with_suffix(".svg")
    (plain_map if model.grid else plain_heat_maps)(mdpspec.solve(model), picture)
    plain_graph(model, states, graph)
    spec = highlight(model.source.text, lexers.PythonLexer(), formatters.HtmlFormatter())
    image = base64.b64encode(picture.read_bytes()).decode()
    path.write_text(f'<img src="data:image/png;base64,{image}">{graph.read_text()}{spec}')


def report_row(model: mdpspec.Model, path: Path) -> Row:
    states = opened_states(model)
    return race(
        f"Report: {size(model)}",
        lambda: mdpspec.save_report(model, path),
        "a static page",
        lambda: plain_report(model, states, path),
    )


def rows() -> Iterator[Row]:
    os.environ.setdefault("SDL_VIDEODRIVER", "dummy")
    os.environ.setdefault("SDL_AUDIODRIVER", "dummy")
    small = [built("kiln"), built("orchard")]
    large = [built("kiosk", shelf=150), built("orchard", n=300)]
    shipped = [mdpspec.load(SPECS / f"{name}.mdp") for name in ("maze", "key_and_door")]
    with tempfile.TemporaryDirectory() as name:
        for spec, peer in (("taxi", "Taxi"), ("frozen_lake", "FrozenLake")):
            yield from frame_rows(spec, peer, Path(name, "a.gif"))
        yield from (graph_row(model, Path(name, "a.svg")) for model in small + large + shipped)
        yield command_row(Path(name, "a.svg"))
        for ending in ("dot", "png", "pdf"):
            yield from (graph_row(model, Path(name, f"a.{ending}")) for model in small + large[:1])
        for model in (small[1], built("kiosk"), *large):
            yield report_row(model, Path(name, "a.html"))


if __name__ == "__main__":
    show(rows())
