"""A declarative language for Markov decision processes, and its compiler."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mdpspec.api.experiments import compare as compare
    from mdpspec.api.experiments import run as run
    from mdpspec.api.loading import load as load
    from mdpspec.api.loading import loads as loads
    from mdpspec.core.grid import Cell as Cell
    from mdpspec.core.model import Model as Model
    from mdpspec.experiment.episodes import play as play
    from mdpspec.formats.array_import import from_arrays as from_arrays
    from mdpspec.formats.comparison import diff as diff
    from mdpspec.formats.gymnasium_import import from_gymnasium as from_gymnasium
    from mdpspec.render.playback import save_gif as save_gif
    from mdpspec.render.report import save_report as save_report
    from mdpspec.solvers.evaluation import Evaluation as Evaluation
    from mdpspec.solvers.evaluation import evaluate as evaluate
    from mdpspec.solvers.objectives import PrecisionWarning as PrecisionWarning
    from mdpspec.solvers.solution import Solution as Solution
    from mdpspec.solvers.solution import solve as solve
    from mdpspec.solvers.textbook import iterates as iterates
    from mdpspec.support.diagnostics import SpecError as SpecError
    from mdpspec.support.limits import raise_limits as raise_limits

# Each name is imported on first use, so that a command pays only for what it needs.
_HOMES = {
    "load": "api.loading",
    "loads": "api.loading",
    "SpecError": "support.diagnostics",
    "Cell": "core.grid",
    "raise_limits": "support.limits",
    "Model": "core.model",
    "run": "api.experiments",
    "compare": "api.experiments",
    "play": "experiment.episodes",
    "save_report": "render.report",
    "save_gif": "render.playback",
    "load_ipython_extension": "api.notebook",
    "diff": "formats.comparison",
    "from_arrays": "formats.array_import",
    "from_gymnasium": "formats.gymnasium_import",
    "evaluate": "solvers.evaluation",
    "Evaluation": "solvers.evaluation",
    "PrecisionWarning": "solvers.objectives",
    "solve": "solvers.solution",
    "Solution": "solvers.solution",
    "iterates": "solvers.textbook",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'mdpspec' has no attribute {name!r}")
    return getattr(import_module(f"mdpspec.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *_HOMES})
