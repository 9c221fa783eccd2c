"""Two of the models as a user would write them for Gymnasium, each observed as a dict."""

import gymnasium
import numpy as np
from gymnasium import spaces


class Reservoirs(gymnasium.Env):
    def __init__(self, size=1000):
        level = spaces.Discrete(size)
        self.observation_space = spaces.Dict({"upper": level, "lower": level})
        self.action_space, self.size = spaces.Discrete(4), size

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.upper, self.lower = self.np_random.integers(self.size, size=2).tolist()
        return {"upper": self.upper, "lower": self.lower}, {}

    def step(self, action):
        top, bottom = divmod(action, 2)
        passed, sold = min(2 * top, self.upper), min(2 * bottom, self.lower)
        reward, rain = sold * self.lower / self.size - 0.1 * top, int(self.np_random.integers(3))
        self.upper = min(self.upper - passed + rain, self.size - 1)
        self.lower = min(self.lower - sold + passed, self.size - 1)
        return {"upper": self.upper, "lower": self.lower}, reward, False, False, {}


class Fleet(gymnasium.Env):
    def __init__(self, size=40):
        parts = {"wear": spaces.MultiDiscrete([4] * size), "turn": spaces.Discrete(size)}
        self.observation_space = spaces.Dict(parts)
        self.action_space, self.size = spaces.Discrete(size), size

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.wear, self.turn = np.zeros(self.size, np.int64), 0
        return {"wear": self.wear.copy(), "turn": self.turn}, {}

    def step(self, action):
        reward = self.size - float(self.wear.sum()) / 3
        self.wear = np.minimum(self.wear + (self.np_random.random(self.size) < 0.1), 3)
        self.wear[action], self.turn = 0, (self.turn + 1) % self.size
        return {"wear": self.wear.copy(), "turn": self.turn}, reward, False, False, {}


gymnasium.register("Reservoirs-v0", Reservoirs, max_episode_steps=200)
gymnasium.register("Fleet-v0", Fleet, max_episode_steps=200)
