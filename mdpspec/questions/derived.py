"""Models and policies that the questions derive from the user's."""

import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import TypeAlias

import numpy as np

from mdpspec.core.model import Model, StateLike
from mdpspec.core.tables import Objective
from mdpspec.solvers.choice_weights import Policy
from mdpspec.solvers.evaluation import Evaluation
from mdpspec.solvers.solution import Solution
from mdpspec.solvers.valuation import TOLERANCE, PrecisionWarning
from mdpspec.support.arrays import Bools, Ints, Reals
from mdpspec.support.diagnostics import error


def require_plain_steps(model: Model, what: str) -> None:
    """For a question about steps, which the tables of a model with durations do not keep."""
    if model.objective.is_timed:
        raise error(f"{what} cannot be found where steps take time", model.name)


def require_common_discount(model: Model, figure: str, what: str) -> None:
    if figure in dict(model.objective.figure_discounts):
        raise error(f"`{figure}` has a discount of its own, so it cannot have {what}", model.name)


def paying(
    model: Model,
    reward: Reals,
    reward_error: Reals | None = None,
    with_final: bool = False,
    objective: Objective | None = None,
) -> Model:
    """The same transitions with this reward for each choice, which is to be maximised."""
    tables = model.tables._replace(
        reward=reward,
        reward_error=reward_error,
        transition_reward=None,
        final_reward=model.tables.final_reward if with_final else None,
        tracked={},
    )
    objective = (objective or model.objective)._replace(minimise=False, must_end=False)
    derived = Model(model.name, objective, model.actions, model.states, tables)
    derived.source = model.source
    return derived


def policy_of(chances_at: Callable[[int], Reals], model: Model) -> Policy:
    """From the probability of each choice at a step. Every state with a choice must have some."""

    def weights(steps: range) -> Reals:
        return np.array([chances_at(step) for step in (steps if model.objective.stages else [0])])

    return Policy(weights, lambda state, _: error(f"no action is picked at {model.states[state]}"))


def stationary_policy(chances: Reals, model: Model) -> Policy:
    return policy_of(lambda _: chances, model)


@contextmanager
def quietly() -> Iterator[None]:
    """For inner solves: their bounds count in the answer's, and only that one is warned of."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", PrecisionWarning)
        yield


class MixedSolution(Evaluation):
    """An optimal policy that may mix actions. `policy` has each state's likeliest action.

    Under limits, `error_bound` covers the distance from `value` to the constrained optimum. The
    `values` are this policy's own; from another start, another policy would be best.
    With a temperature, values and Q-values include the worth of the entropy.
    """

    prices: Mapping[str, float] = {}  # For each limited figure, the worth of a unit more of slack.
    temperature = 0.0
    soft_values: Reals | None = None  # Steps x (states and the end); one row without a horizon.

    @property
    def policy(self) -> Ints:
        return self.policy_at(0)

    def __array__(self, dtype: object = None, copy: bool | None = None) -> Reals:
        """The probabilities, in the form that `evaluate` and the agents take."""
        steps = self.model.objective.stages
        return np.array([*map(self.probabilities, range(steps))]) if steps else self.probabilities()

    def policy_at(self, step: int) -> Ints:
        table = self.probabilities(step)
        return np.where(table.any(axis=1), table.argmax(axis=1), -1).astype(np.int32)

    def probabilities(self, step: int = 0) -> Reals:
        """States x actions."""
        return self.model.by_action(self.choice_chances(self._checked(step, acting=True)))

    def chances(self, state: StateLike, step: int = 0) -> dict[str, float]:
        """The probability of each action that the policy may take in a state."""
        tables, chances = self.model.tables, self.choice_chances(self._checked(step, acting=True))
        taken = (c for c in tables.choices(self.model.index(state)) if chances[c])
        return {self.model.actions[tables.action[c]]: float(chances[c]) for c in taken}

    def ties(self, step: int = 0) -> Bools:
        """States x actions: whether the policy may take the action."""
        return self.probabilities(step) > 0

    def tied(self, state: StateLike, step: int = 0) -> list[str]:
        return list(self.chances(state, step))

    def with_entropy(self) -> Evaluation:
        """The same policy where each choice also earns its share of the entropy."""
        logs = np.log(np.maximum(self.choice_chances(), 1e-300))
        paid = paying(self.model, self.model.tables.reward - self.temperature * logs)
        return Evaluation(paid, self._policy, self._tolerance)

    def _rewards_to_come(self, step: int) -> Reals:
        if self.soft_values is None:
            return super()._rewards_to_come(step)
        return np.asarray(self.soft_values[min(self._checked(step), len(self.soft_values) - 1)])

    def warn_if_wide(self, tolerance: float | None, cause: str) -> None:
        if self.error_bound > (tolerance := tolerance or TOLERANCE):
            message = f"the tolerance {tolerance:g} is out of reach: {cause}; the bound reached is"
            warnings.warn(f"{message} {self.error_bound:.2g}", PrecisionWarning, stacklevel=4)


Optimal: TypeAlias = Solution | MixedSolution
