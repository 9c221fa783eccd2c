"""`mdpspec solve`: the optimal value with its bound, the policy, and the values of others."""

import math
from itertools import compress
from typing import Any

import click

from mdpspec.api.arguments import read_values
from mdpspec.cli.options import (
    Command,
    Settings,
    check_set_or_swept,
    json_option,
    model_options,
    open_model,
    output_option,
    sweep_option,
)
from mdpspec.cli.policy_text import say_policy
from mdpspec.cli.printing import rounding_for, say, say_json
from mdpspec.cli.study import Findings, Question, Study
from mdpspec.core.model import Model
from mdpspec.render import PICTURE_ENDINGS, is_picture
from mdpspec.solvers.solution import METHODS, Solution
from mdpspec.solvers.valuation import TOLERANCE
from mdpspec.support.diagnostics import counted


def _tolerance(_context: object, _option: object, tolerance: float | None) -> float | None:
    if tolerance is not None and not 0 < tolerance < math.inf:
        raise click.BadParameter("it must be a positive number")
    return tolerance


@click.command(cls=Command)
@model_options
@click.option(
    "--policy",
    "policies",
    multiple=True,
    metavar="NAME|FILE.csv",
    help="Evaluate a policy beside the optimum; repeatable.",
)
@click.option("--method", type=click.Choice(METHODS), help="Use a textbook method.")
@click.option(
    "--tolerance",
    type=float,
    callback=_tolerance,
    help=f"The largest error in any state's value. [{TOLERANCE:g}; six digits of a small value]",
)
@click.option("--ties", is_flag=True, help="Show every best action.")
@click.option("--table", is_flag=True, help="Print a row for every state.")
@click.option("--step", type=click.IntRange(min=0), help="Under a horizon, the step to show.")
@sweep_option
@output_option(".csv", *PICTURE_ENDINGS)
@click.option("--at", metavar="NAME=VALUE", help="In a picture, hold variables at these values.")
@click.option("--q-values", is_flag=True, help="In a picture, show each action's value.")
@json_option
def command(
    spec: str,
    settings: Settings,
    seed: int | None,
    policies: tuple[str, ...],
    method: str | None,
    tolerance: float | None,
    ties: bool,
    table: bool,
    step: int | None,
    sweeps: dict[str, list[Any]],
    outputs: tuple[str, ...],
    at: str | None,
    q_values: bool,
    as_json: bool,
) -> None:
    """Find the best policy and its value, with a proven error bound."""
    check_set_or_swept(settings, sweeps)
    if sweeps or len(policies) > 1:
        if at or q_values or ties or table or step is not None:
            flags = "--at, --q-values, --ties, --table and --step"
            raise click.UsageError(f"{flags} go with neither a sweep nor several policies")
        study = Study(policies, method, tolerance)
        study.solve(lambda point: open_model(spec, settings | point, seed), sweeps)
        study.deliver(outputs, as_json)
        return
    if (at or q_values) and not any(map(is_picture, outputs)):
        raise click.UsageError("--at and --q-values need -o with a picture's name")
    model, policy = open_model(spec, settings, seed), next(iter(policies), None)
    if step is not None and step >= (model.objective.stages or 0):
        raise click.BadParameter("it needs a horizon beyond that step", param_hint="--step")
    held = read_values(at) if at else None
    findings = Question(model, method, tolerance).answer(policy)
    for output in outputs:
        if is_picture(output):
            from mdpspec.render.plots import save_valuation

            save_valuation(findings.subject, output, held, q_values, step or 0, policy or "")
        else:
            findings.subject.save(output)
    if as_json:
        say_json(findings.figures | (_tied_actions(findings.solution, step or 0) if ties else {}))
        return
    _say_figures(findings, tolerance)
    if policy is None or table or ties:
        rounding = rounding_for(findings.solution.error_bound, tolerance)
        say()
        say_policy(findings.solution, rounding, step, ties, table)


def _tied_actions(solution: Solution, step: int) -> dict[str, Any]:
    names = solution.model.actions
    return {"ties": [list(compress(names, row)) for row in solution.ties(step).tolist()]}


def _say_figures(findings: Findings, tolerance: float | None) -> None:
    solution, evaluation, figures = findings
    model, word = solution.model, solution.model.objective.value_word
    sizes = counted(len(model.states), "state"), counted(len(model.actions), "action")
    say(f"{model.name}: {', '.join(sizes)}, {_objective(model)}")
    best, own, gap = findings.roundings(tolerance)
    say(f"optimal {word} {best.with_bound(solution.value)}")
    if evaluation:
        say(f"{word} of {figures['policy']} {own.with_bound(evaluation.value)}")
        say(f"gap {gap.with_bound(evaluation.gap)}")
        if evaluation.episode_length < math.inf:
            say(f"episode length {own.unproven().text(evaluation.episode_length)}")
    for name, amount in figures.get("tracked", {}).items():
        say(f"{name} {own.unproven().text(amount)}")


def _objective(model: Model) -> str:
    objective = model.objective
    parts = ["average per step"] * objective.average
    parts += [f"discount {objective.discount}"] * (objective.discount < 1)
    parts += [f"horizon {objective.horizon}"] * (objective.horizon is not None)
    return ", ".join(parts) or "no discount"
