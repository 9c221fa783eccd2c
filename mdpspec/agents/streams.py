"""The random numbers of each run."""

from typing import Any

import numpy as np

JUMP = 0x9E3779B97F4A7C15F39CC0605CEDC835  # That of NumPy's `jumped`: 2^128 over the golden ratio.


class Stream(np.random.Generator):
    """A generator that can move to the start of any run, which is quicker than making a new one."""

    def __init__(self, seed: int) -> None:
        super().__init__(np.random.PCG64DXSM(np.random.SeedSequence(seed, spawn_key=(0, 0))))
        self._origin = self.bit_generator.state

    def at_run(self, run: int) -> "Stream":
        bits: Any = self.bit_generator
        bits.state = self._origin
        bits.advance(run * JUMP % 2**128)
        return self
