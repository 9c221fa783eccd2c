"""The sparse form of a model: what solvers, agents and exports read.

A choice is a state with one of its offered actions. States own runs of choices and choices own
runs of transitions, as in a CSR matrix. Offsets, actions and targets are 32-bit.
"""

from typing import NamedTuple

import numpy as np

from mdpspec.arrays import Bools, Ints, Reals

# A sum of rewards that is under this share of its terms' sizes is rounding, and counts as 0.
# Without a discount its sign would decide whether a fair bet is worth 0, -inf or an error.
CANCELLED = 2.0**-49


class Objective(NamedTuple):
    """What is optimised. Tables always hold rewards, to be maximised."""

    discount: float = 1.0
    horizon: int | None = None
    average: bool = False
    minimise: bool = False  # Only costs were given: users see the negated values, as costs.
    time_limit: int | None = None
    # `time` is a state variable. The states at the horizon are then terminal, and the final reward
    # is part of the last step's reward, so a solver need not count steps.
    clocked: bool = False

    @property
    def stages(self) -> int | None:
        """The number of steps that solvers and agents must count themselves."""
        return None if self.clocked else self.horizon

    @property
    def sign(self) -> float:
        """The factor from a sum of rewards to the figure that users see."""
        return -1.0 if self.minimise else 1.0

    @property
    def reward_word(self) -> str:
        """What users call the amount that a step pays."""
        return "cost" if self.minimise else "reward"

    @property
    def value_word(self) -> str:
        """What users call the worth of a state."""
        return "cost" if self.minimise else "value"


class Tables(NamedTuple):
    """A finite MDP. The target `state_count` stands for `end`: the episode is over.

    A terminal state has no choices, except under `rewards on leave`, where each action pays and
    ends. Every other state has some, in the order of their actions. The targets of a choice are
    distinct, in no order; their probabilities are positive and sum to 1 up to rounding.
    """

    first_choice: Ints  # states + 1
    action: Ints  # choices
    reward: Reals  # choices: the expected reward
    first_transition: Ints  # choices + 1
    target: Ints  # transitions
    probability: Reals  # transitions
    # The expected reward given the transition; None where it always equals its choice's.
    transition_reward: Reals | None
    terminal: Bools  # states
    start: Reals  # states
    final_reward: Reals | None  # states: paid after the last stage; 0 on terminal states
    tracked: dict[str, Reals]  # choices: the expected amount of each tracked figure
    # choices: how far cancellation may have moved the reward, beyond its own rounding; or None.
    reward_doubt: Reals | None = None

    @property
    def state_count(self) -> int:
        return len(self.terminal)

    def choices(self, state: int) -> range:
        return range(self.first_choice[state], self.first_choice[state + 1])

    def transitions(self, choice: int) -> slice:
        return slice(self.first_transition[choice], self.first_transition[choice + 1])

    def choice_states(self) -> Ints:
        """The state of each choice."""
        return np.repeat(np.arange(self.state_count, dtype=np.int32), np.diff(self.first_choice))

    def transition_rewards(self) -> Reals:
        if self.transition_reward is not None:
            return self.transition_reward
        return np.repeat(self.reward, np.diff(self.first_transition))


class Draws(NamedTuple):
    """The full law of each choice, for simulation: outcomes that differ in reward stay apart."""

    first_outcome: Ints  # choices + 1
    target: Ints  # outcomes
    probability: Reals  # outcomes
    figures: Reals  # outcomes x (1 + tracked figures); the reward comes first
