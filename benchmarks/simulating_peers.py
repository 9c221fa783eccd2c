"""The peers of simulating.py that run in a process of their own; they need not have mdpspec.

simulating_peers.py envpool ENVIRONMENTS    prints steps per second on FrozenLake 8x8
simulating_peers.py gymnax ENVIRONMENTS     the same, for a jitted scan
"""

import sys
import time

import numpy as np

STEPS = 2_000_000


def envpool_rate(count):
    import envpool

    env = envpool.make_gymnasium("FrozenLake8x8-v1", num_envs=count, seed=0)
    actions = np.random.default_rng(0).integers(4, size=(max(STEPS // count // 2, 1), count))
    env.reset()
    return actions.size / best_time(lambda: [env.step(row)[0][0] for row in actions])


def gymnax_rate(count):
    import gymnax
    import jax

    env, params = gymnax.make("FrozenLake-misc", map_name="8x8")
    rounds = 4 * STEPS // count
    keys = jax.random.split(jax.random.key(0), count)
    _, first = jax.vmap(env.reset, (0, None))(keys, params)
    actions = jax.random.randint(keys[0], (rounds, count), 0, 4)

    def advance(state, given):
        key, action = given
        found = jax.vmap(env.step, (0, 0, 0, None))(
            jax.random.split(key, count), state, action, params
        )
        return found[1], found[2].sum()

    scan = jax.jit(
        lambda: jax.lax.scan(advance, first, (jax.random.split(keys[1], rounds), actions))
    )
    return actions.size / best_time(lambda: jax.block_until_ready(scan()))


def best_time(job, repeats=3):
    """The first call also compiles, so it is seldom the best."""
    times = []
    for _ in range(repeats):
        began = time.perf_counter()
        job()
        times.append(time.perf_counter() - began)
    return min(times)


if __name__ == "__main__":
    jobs = {"envpool": envpool_rate, "gymnax": gymnax_rate}
    print(jobs[sys.argv[1]](int(sys.argv[2])))
