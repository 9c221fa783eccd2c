"""Storm reads the same text, and must find the same model and the same value."""

import random
import re

import pytest
from prism.random_models import random_model

import mdpspec
from mdpspec.ir.verifier import verify

stormpy = pytest.importorskip("stormpy")


def storm_value(program, query):
    formula = stormpy.parse_properties(query, program)[0]
    model = stormpy.build_model(program, [formula])
    # Storm's sound mode does not always finish on a long-run average.
    environment = stormpy.Environment() if "LRA" in query else stormpy.environments.sound()
    result = stormpy.model_checking(model, formula, environment=environment)
    return float(result.get_value(model.initial_states[0]))


@pytest.mark.parametrize("seed", range(40))
def test_random_models(seed, tmp_path):
    text, query = random_model(random.Random(seed))
    (path := tmp_path / "random.prism").write_text(text)
    if "F" not in query and any("no command" in str(w) for w in mdpspec.load(path).warnings()):
        # PRISM pays a state's reward in a deadlock too, and Storm does not.
        path.write_text(re.sub(r".*// in a state", "", text))
    program = stormpy.parse_prism_program(str(path))
    whole, tables = stormpy.build_model(program), mdpspec.load(path).tables
    sizes = tables.state_count, len(tables.action), len(tables.target)
    assert sizes == (whole.nr_states, whole.nr_choices, whole.nr_transitions)

    model = mdpspec.load(path, query=query)
    verify(model.program)
    solution = mdpspec.solve(model)
    assert solution.value == pytest.approx(storm_value(program, query), rel=1e-5, abs=1e-5)
    if not model.objective.horizon:
        assert mdpspec.evaluate(model, solution).value == pytest.approx(solution.value, abs=1e-5)


def test_an_export_names_the_query_that_keeps_the_meaning_of_a_missed_goal(tmp_path):
    text = """mdp module m x : bool; [wait] !x -> true; [try] !x -> 0.5 : (x'=true) + 0.5 : true;
        endmodule rewards [try] true : 1; endrewards"""
    (said,) = mdpspec.loads(text, query="Rmin=? [F x]").save(path := tmp_path / "a.drn")
    formula = stormpy.parse_properties(re.search(r"R\{.*\]", str(said))[0])[0]
    model = stormpy.build_model_from_drn(str(path))
    found = stormpy.model_checking(model, formula).get_value(model.initial_states[0])
    assert float(found) == pytest.approx(2, rel=1e-5)
