"""The built-in agents: how each chooses an action, and its update rule."""

from mdpspec.agents import bandits, control, fixed  # noqa: F401  (they fill AGENTS)
from mdpspec.agents.base import AGENTS as AGENTS
