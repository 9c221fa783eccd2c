"""The ways to evaluate a policy against a dense solve, and the graph searches against SciPy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csgraph
from solvers import shapes

import mdpspec
from mdpspec.core.tables import Objective
from mdpspec.solvers.graph import reachability
from mdpspec.solvers.problem import problem_of
from mdpspec.solvers.search import linear
from mdpspec.solvers.search.gauss_seidel import equations_of


@given(st.integers(1, 30), st.integers(1, 3), st.booleans(), st.integers(0, 10**6))
def test_components_and_distances(count, successors, downhill, seed):
    generator, s = np.random.default_rng(seed), np.arange(count)
    targets = (
        generator.integers(0, s + 1 if downhill else count, count) for _ in range(successors)
    )
    names = generator.permutation(count)
    P = shapes.moves(*((1 / successors, each) for each in targets)).tocsr()[names][:, names]
    problem = problem_of(mdpspec.from_arrays([P], np.zeros((count, 1))).tables)
    label, (sources, ends) = reachability.components(problem)[:-1], P.nonzero()
    truth = csgraph.connected_components(P, connection="strong")[1]
    assert ((label[:, None] == label) == (truth[:, None] == truth)).all()
    assert (label[ends] <= label[sources]).all()
    distance = csgraph.shortest_path(P.T, unweighted=True, indices=0)
    assert (
        reachability.reaching(problem, s[:1]).distance[:-1] == np.nan_to_num(distance, posinf=-1)
    ).all()


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("n", [5, 13, 35])
def test_a_grid_by_dense_and_sparse_lu(n, transposed):
    model = shapes.lake(n, 0.2, None, "costs", discount=0.99)
    s, right = np.arange(n * n), np.random.default_rng(0).normal(size=n * n)
    rows = equations_of(problem_of(model.tables, Objective(0.99)), s, 4 * s + s % 4)
    matrix = np.eye(n * n) - linear.sparse_matrix(rows).toarray()
    solved = linear.factorised(rows, transposed)(right)
    assert (matrix.T if transposed else matrix) @ solved == pytest.approx(right, abs=1e-9)
