"""The environments behind Gymnasium's id `Spec-v0`, which can also load a model from a path."""

from mdpspec.api import environments
from mdpspec.api.loading import load


class SpecEnv(environments.SpecEnv):
    _load = staticmethod(load)


class SpecVectorEnv(environments.SpecVectorEnv):
    _load = staticmethod(load)
