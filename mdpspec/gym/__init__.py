"""Models as Gymnasium environments. Importing this package registers `Spec-v0`."""

import gymnasium

gymnasium.register(
    "Spec-v0",
    entry_point="mdpspec.api.registered:SpecEnv",
    vector_entry_point="mdpspec.api.registered:SpecVectorEnv",
    order_enforce=False,  # The environment sees to that itself.
    disable_env_checker=True,  # The tests run the full checker; this one slows every step.
)
