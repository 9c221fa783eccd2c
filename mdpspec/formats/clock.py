"""Text exports of a spec that counts `time` in its states, so that its horizon cannot change."""

from typing import Any

from mdpspec.diagnostics import error
from mdpspec.formats.stored import StoredModel
from mdpspec.model import Model

FLAGS = ("fixed_horizon", "fixed_discount")


class TextModel(StoredModel):
    """From a transition table or a file in Cassandra's format, whose states are only names."""

    has_fixed_horizon = False

    def with_params(self, /, **params: Any) -> Model:
        if self.has_fixed_horizon and params.get("horizon") is not None:
            message = "this model counts `time` in its states, so its horizon is fixed"
            raise error(message, self.path, "change it in the spec")
        return super().with_params(**params)

    def with_flags(self, flags: dict[str, object]) -> "TextModel":
        self.has_fixed_horizon, self.has_fixed_discount = (bool(flags.get(f)) for f in FLAGS)
        return self


def flags_of(model: Model) -> list[str]:
    """The flags that an export of this model must carry."""
    clocked = model.objective.clocked or (isinstance(model, TextModel) and model.has_fixed_horizon)
    return [flag for flag, on in zip(FLAGS, (clocked, model.has_fixed_discount), strict=True) if on]
