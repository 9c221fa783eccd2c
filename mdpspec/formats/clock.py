"""Text exports of a spec that counts `time` in its states, so that its horizon cannot change."""

from mdpspec.core.model import Model
from mdpspec.formats.stored import StoredModel

FLAGS = ("fixed_horizon", "fixed_discount")


class TextModel(StoredModel):
    """From a transition table or a file in Cassandra's format, whose states are only names."""

    def with_flags(self, flags: dict[str, object]) -> "TextModel":
        self.has_fixed_horizon, self.has_fixed_discount = (bool(flags.get(f)) for f in FLAGS)
        return self


def flags_of(model: Model) -> list[str]:
    """The flags that an export of this model must carry."""
    clocked = model.objective.clocked or (
        isinstance(model, StoredModel) and model.has_fixed_horizon
    )
    return [flag for flag, on in zip(FLAGS, (clocked, model.has_fixed_discount), strict=True) if on]
