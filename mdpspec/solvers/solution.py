"""`solve`, and what it returns."""

from functools import partial

import numpy as np

from mdpspec.core.model import Model, StateLike
from mdpspec.core.tables import ClockedTables
from mdpspec.solvers.objectives.dispatch import Solved, solve_unstaged
from mdpspec.solvers.objectives.total import Method
from mdpspec.solvers.problem import picked, problem_of
from mdpspec.solvers.search.default import default_search
from mdpspec.solvers.valuation import Valuation, check_input, to_tolerance
from mdpspec.support.arrays import Bools, Ints
from mdpspec.support.floats import UNIT

METHODS = ("value-iteration", "policy-iteration", "modified-policy-iteration", "linear-program")


class Solution(Valuation):
    """The optimal values, and a policy whose own values also lie within `error_bound` of them.

    `policy` holds an action's number for each state, or -1 where there is no choice. Under a
    horizon it is for step 0.
    """

    def __init__(self, model: Model, solved: Solved) -> None:
        super().__init__(model, solved)
        self.policy: Ints = self.policy_at(0)

    def policy_at(self, step: int) -> Ints:
        stages, step = self._solved.stages, self._checked(step)
        if self._solved.actions is not None:
            return self._solved.actions
        choices = self._solved.answer.policy if stages is None else stages.at(step)[1]
        return picked(self.model.tables.action, choices)

    def action(self, state: StateLike, step: int = 0) -> str | None:
        """The name of the policy's action."""
        number = (self.policy_at(step) if step else self.policy)[self.model.index(state)]
        return self.model.actions[number] if number >= 0 else None

    def ties(self, step: int = 0) -> Bools:
        """States x actions: whether the action is a best one, as far as the bound can tell."""
        tables, worth = self.model.tables, self._choice_values(step)
        best = self._rewards_to_come(step)[tables.choice_states()]
        near = 2 * self.error_bound + 16 * UNIT * (np.abs(best) + np.abs(tables.reward))
        ties = self.model.by_action(worth >= best - np.where(np.isinf(best), 0, near))
        policy = self.policy_at(step)
        ties[policy >= 0, policy[policy >= 0]] = True
        return ties

    def tied(self, state: StateLike, step: int = 0) -> list[str]:
        """The names of the best actions in a state."""
        numbers = np.flatnonzero(self.ties(step)[self.model.index(state)])
        return [self.model.actions[number] for number in numbers]


def solve(model: Model, *, method: str | None = None, tolerance: float | None = None) -> Solution:
    """Find every state's optimal value to within `tolerance`, and a policy that attains it.

    By default that is 1e-6, or less if the start's value needs it for six significant digits.
    Where doubles cannot reach the tolerance, this warns, and `error_bound` is what was reached.
    `method` names a textbook method from `METHODS`; under a horizon each is backward induction.
    """
    check_input(model, tolerance)
    return to_tolerance(partial(_solve, model, method), tolerance)


def _solve(model: Model, method: str | None, tolerance: float) -> Solution:
    search = _method(method)
    if model.clocked_tables and (found := _solve_clocked(model, model.clocked_tables, tolerance)):
        return Solution(model, found)
    problem = problem_of(model.tables, model.objective)
    if (horizon := model.objective.stages) is None:
        solved = solve_unstaged(model, problem, tolerance, search)
        if method and solved.answer.bound > tolerance:
            solved = solve_unstaged(model, problem, tolerance, default_search)
    else:
        from mdpspec.solvers.objectives.horizon import Stages

        stages = Stages(problem, horizon, model.tables.final_reward, tolerance)
        solved = Solved(stages.answer, stages)
    return Solution(model, solved)


def _solve_clocked(model: Model, clocked: ClockedTables, tolerance: float) -> Solved | None:
    """None if a reward fails, since only the full tables can tell whether a start leads there."""
    from mdpspec.solvers.objectives.horizon import Stages

    problem, horizon = problem_of(clocked.tables, model.objective), model.objective.horizon or 0
    try:
        stages = Stages(problem, horizon, None, tolerance, rewards=clocked.rewards)
    except FloatingPointError:
        return None
    values, choices = stages.all_steps()
    actions = clocked.spread(picked(clocked.tables.action, choices), -1)
    answer = stages.answer._replace(values=clocked.spread(values, 0, extra=1))
    return Solved(answer, actions=actions)


def _method(name: str | None) -> Method:
    if name is None:
        return default_search
    from mdpspec.solvers.textbook import method_named

    return method_named(name)
