"""Exports go to the real peers, whose values must be ours."""

import re

import numpy as np
import pytest
from support import SPECS

import mdpspec

GUARDS_AND_END = """
state stock: 0..3
action sell(k: 1..2) when stock >= k:
    reward 3 * k
    stock' = stock - k
action buy when stock < 3:
    cost 4
    chance:
        0.3: end
        else: stock' = stock + 1
"""
COSTS = """
state wear: 0..2 = 0
action run:
    cost wear * wear
    worse ~ bernoulli(0.4)
    wear' = min(2, wear + worse)
action mend when wear > 0:
    cost 2
    track mended = 1
    wear' = 0
"""
# Nothing is terminal: the last state is only never left.
ABSORBING = "state n: 0..2\naction go:\n    cost 2 - n\n    n' = min(n + 1, 2)\n"
PROBLEMS = {
    "absorbing": ABSORBING,
    "absorbing, both signs": ABSORBING + "    if n == 1: reward 5",
    "free loop": ABSORBING + "action stay: pass\nterminal when n == 2",
    "guards": GUARDS_AND_END + "discount 0.9",
    "total": GUARDS_AND_END,
    "horizon": GUARDS_AND_END + "horizon 4",
    "discounted horizon": GUARDS_AND_END + "horizon 4\ndiscount 0.8",
    "final": COSTS + "horizon 5\nfinal cost 3 * wear",
    "clocked": COSTS + "horizon 5\neach step: cost time * wear\nfinal cost wear",
    "costs": COSTS + "discount 0.95",
    "average": COSTS + "objective average",
}
DISCOUNTED = ["guards", "costs", "frozen_lake", "jump_grid"]


def solved(name):
    model = (
        mdpspec.loads(PROBLEMS[name]) if name in PROBLEMS else mdpspec.load(SPECS / f"{name}.mdp")
    )
    return model, mdpspec.solve(model).values


def assert_values(model, ours, rewards):
    theirs = model.objective.sign * np.asarray(rewards)[: len(model.states)]
    np.testing.assert_allclose(theirs, ours, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("name", [*DISCOUNTED, "final"])
@pytest.mark.filterwarnings("ignore:infinite horizon")
def test_quantecon(name):
    markov = pytest.importorskip("quantecon.markov")
    model, values = solved(name)
    arrays = model.arrays()
    problem = markov.DiscreteDP(*arrays.pairs)
    if arrays.horizon:
        theirs = markov.backward_induction(problem, arrays.horizon, arrays.final_reward)[0][0]
    else:
        theirs = problem.solve("policy_iteration").v
    assert_values(model, values, theirs)


@pytest.mark.parametrize("name", [*DISCOUNTED, "final"])
def test_pymdptoolbox(name):
    mdp = pytest.importorskip("mdptoolbox.mdp")
    model, values = solved(name)
    arrays = model.arrays(dense=True)
    if arrays.horizon:
        solver = mdp.FiniteHorizon(arrays.P, arrays.R, 1, arrays.horizon, arrays.final_reward)
    else:
        solver = mdp.PolicyIteration(arrays.P, arrays.R, arrays.discount, max_iter=30)
    solver.run()
    assert_values(model, values, solver.V[:, 0] if arrays.horizon else solver.V)


@pytest.mark.filterwarnings("ignore")
def test_pymdptoolbox_takes_the_sparse_form():
    mdp = pytest.importorskip("mdptoolbox.mdp")
    model, values = solved("guards")
    arrays = model.arrays()
    solver = mdp.FiniteHorizon(arrays.P, arrays.R, arrays.discount, 300)
    solver.run()
    assert_values(model, values, solver.V[:, 0])


def test_arrays_mark_what_is_offered_and_come_back():
    model, values = solved("guards")
    arrays = model.arrays()
    assert arrays.offered.astype(int).tolist() == [
        [0, 0, 1],
        [1, 0, 1],
        [1, 1, 1],
        [1, 1, 0],
        [0] * 3,
    ]
    back = mdpspec.from_arrays(arrays.P, arrays.R, discount=arrays.discount)
    assert_values(model, values, mdpspec.solve(back).values)


@pytest.mark.parametrize("name", [*sorted(PROBLEMS.keys() - {"final"}), "taxi", "maze", "gambler"])
def test_storm_answers_the_query_that_the_export_names(name, tmp_path):
    stormpy = pytest.importorskip("stormpy")
    model, values = solved(name)
    said = model.save(tmp_path / "a.drn")[0].message
    query = stormpy.parse_properties(re.search(r"R\{.*\]", said)[0])[0]
    explicit = stormpy.build_model_from_drn(str(tmp_path / "a.drn"))
    environment = stormpy.Environment()
    if name != "average":
        environment.solver().min_max().method = stormpy.environments.MinMaxMethod.VALUE_ITERATION
    result = stormpy.model_checking(explicit, query, environment=environment)
    theirs = np.array([result.get_value(state) for state in range(len(values))])
    np.testing.assert_allclose(-theirs if "negated" in said else theirs, values, 1e-3, 1e-3)
    assert list(explicit.initial_states) == np.flatnonzero(model.start).tolist()


def test_storm_is_not_asked_for_a_goal_that_the_model_lacks(tmp_path):
    text = "state up: bool\naction stay: pass\naction go:\n  up' = not up\n  reward 1 if up else -2"
    with pytest.raises(mdpspec.SpecError, match="only until a goal"):
        mdpspec.loads(text).save(tmp_path / "a.drn")


def test_networkx_algorithms_run_on_the_graph(tmp_path):
    import networkx as nx

    model = mdpspec.load(SPECS / "maze.mdp")
    graph = model.graph()
    home, goal = model.index(pos=(2, 0)), model.index(pos=(0, 3))
    assert (len(graph), graph.number_of_edges()) == (11, len(model.tables.target))
    assert nx.shortest_path_length(graph, home, goal) == 5
    assert sorted(map(len, nx.strongly_connected_components(graph))) == [1, 1, 9]
    assert graph.nodes[goal] == {"label": "pos=at(0, 3)", "start": 0, "terminal": True}
    assert graph[goal - 1][goal]["right"] == pytest.approx(
        {"action": "right", "probability": 0.8, "reward": 1, "done": True}
    )
    nx.write_graphml(graph, tmp_path / "a.graphml")
    assert nx.read_graphml(tmp_path / "a.graphml").number_of_edges() == graph.number_of_edges()


def test_end_adds_no_node_and_keeps_its_own_edge():
    model = mdpspec.loads("action go:\n  chance:\n    0.25: end\n    else: reward 1")
    edges = {key: (data["probability"], data["done"]) for key, data in model.graph()[0][0].items()}
    assert edges == {"go": (0.75, False), "go (end)": (0.25, True)}


def test_the_graph_is_what_networkx_itself_would_build(tmp_path):
    import networkx

    model = mdpspec.load(SPECS / "secretary.mdp", n=4)
    graph, expected = model.graph(), networkx.MultiDiGraph()
    for state in range(len(model.states)):
        for name in (model.actions[action] for action in model.offered(state)):
            for chance, after, reward, done in model.outcomes(state, name):
                figures = {"action": name, "probability": chance, "reward": reward, "done": done}
                expected.add_edge(state, after, name + " (end)" * done, **figures)
    assert (graph.succ, graph.pred) == (expected.succ, expected.pred)
    model.draw().save(tmp_path / "a.graphml")
    back = networkx.read_graphml(tmp_path / "a.graphml", int, force_multigraph=True)
    assert dict(back.nodes) == dict(graph.nodes) and back.graph["name"] == "secretary"
    assert list(back.edges(data=True)) == list(graph.edges(data=True))
    graph.remove_edge(0, 0, "hire (end)")
    assert 0 not in graph.pred[0]


def test_an_infinite_reward_of_one_transition_is_refused():
    with pytest.raises(mdpspec.SpecError, match="state 1, action 0 has the reward inf"):
        mdpspec.from_arrays(np.full((1, 2, 2), 0.5), [[[0, 1], [2, np.inf]]])
