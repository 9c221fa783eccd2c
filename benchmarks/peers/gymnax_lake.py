"""Prints gymnax's steps per second on FrozenLake 8x8: python gymnax_lake.py ENVIRONMENTS"""

import sys
import timeit

import gymnax
import jax

STEPS = 8_000_000


def gymnax_rate(count):
    env, params = gymnax.make("FrozenLake-misc", map_name="8x8")
    rounds = STEPS // count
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
    return actions.size / min(
        timeit.repeat(lambda: jax.block_until_ready(scan()), number=1, repeat=3)
    )


if __name__ == "__main__":
    print(gymnax_rate(int(sys.argv[1])))
