"""Storm as its users call it: python storm.py FILE QUERY METHOD [CONSTANTS_AS_JSON ...]

Builds a model for each set of constants and, unless METHOD is "none", solves it to an absolute
precision of 1e-6. Prints the last value, and the seconds that its solve took.
"""

import json
import sys
import time

import stormpy


def build(path: str, query: str, constants: dict[str, float]) -> tuple[object, object]:
    if path.endswith(".drn"):
        return stormpy.build_model_from_drn(path), stormpy.parse_properties(query)[0]
    program, _ = stormpy.instantiate_constants(stormpy.parse_prism_program(path), constants)
    formula = stormpy.parse_properties(query, program)[0]
    return stormpy.build_model(program, [formula]), formula


def environment_for(method: str) -> object:
    if method == "SOUND":
        return stormpy.environments.sound()
    environment = stormpy.Environment()
    if method == "MULTI":
        environment.modelchecker().multi().precision = stormpy.Rational(1e-6)
        return environment
    solvers = environment.solver()
    solvers.min_max().method = getattr(stormpy.environments.MinMaxMethod, method)
    for solver in (solvers.min_max(), solvers.native()):
        solver.precision, solver.relative_termination_criterion = stormpy.Rational(1e-6), False
    return environment


def solve(model: object, formula: object, method: str) -> float:
    values = stormpy.model_checking(
        model, formula, only_initial_states=method == "MULTI", environment=environment_for(method)
    )
    return values[model.initial_states[0]].value


if __name__ == "__main__":
    path, query, method, *points = sys.argv[1:]
    value = None
    for point in points or ["{}"]:
        model, formula = build(path, query, json.loads(point))
        began = time.perf_counter()
        if method != "none":
            value = solve(model, formula, method)
    print(json.dumps({"seconds": time.perf_counter() - began, "value": value}))
