"""The assorted kernels in JAX, which in float64 gives the right answers."""

import itertools
import sys

from shared import peer

base = peer("jax")
jax, jnp = base["jax"], base["jnp"]
jax.config.update("jax_enable_x64", base["REFERENCE"] or sys.argv[1] == "doubles")


def splat(x, v):
    cell = jnp.floor(x - 0.5)
    f = x - cell
    weights = [0.5 * (1.5 - f) ** 2, 0.75 - (f - 1) ** 2, 0.5 * (f - 0.5) ** 2]
    out = jnp.zeros((32, 32, 32, 3), x.dtype)
    for i, j, k in itertools.product(range(3), repeat=3):
        weight = weights[i][:, 0] * weights[j][:, 1] * weights[k][:, 2]
        out = out.at[tuple((cell.astype(int) + jnp.array([i, j, k])).T)].add(weight[:, None] * v)
    return out


def heat(u):
    p, mid = jnp.pad(u, 1, "edge"), slice(1, -1)
    around = p[:-2, mid, mid] + p[2:, mid, mid] + p[mid, :-2, mid] + p[mid, 2:, mid] + p[mid, mid, :-2] + p[mid, mid, 2:]
    return u + 0.1 * (around - 6 * u)


def mlp(x, w1, w2, w3):
    return jnp.tanh(jnp.tanh(x @ w1[0].T) @ w2[0].T) @ w3[0]


def pendulum(start):
    def slope(y):
        return jnp.stack([y[:, 1], -jnp.sin(y[:, 0]) - 0.1 * y[:, 1]], -1)

    return jax.lax.scan(lambda y, _: (y + 0.02 * slope(y + 0.01 * slope(y)), None), start, length=200)[0]


def histogram(x, w):
    return jnp.zeros(256, w.dtype).at[(x * 256).astype(int)].add(w)


def rows(start, end, column, value, x):
    row = jnp.repeat(jnp.arange(len(x)), end - start, total_repeat_length=len(value))
    return jax.ops.segment_sum(value * x[column], row, len(x), indices_are_sorted=True)


def doubles(x):
    r = jnp.sqrt((x * x).sum(-1))
    return jnp.exp(-r) / r + jnp.sin(x[:, 0]) * jnp.log(r) + r ** x[:, 1]


def strided(a, b, c):
    return a * b.T + c[:, ::2]


def blur(image, taps):
    p, n = jnp.pad(image, ((2, 2), (2, 2), (0, 0)), "edge"), len(image)
    return sum(taps[i, j] * p[i : i + n, j : j + n] for i in range(5) for j in range(5))


def hashing(x):
    h = jnp.arange(len(x), dtype="uint32")
    for _ in range(8):
        h = h * jnp.uint32(747796405) + jnp.uint32(2891336453)
        h = (h >> ((h >> 28) + 4)) ^ h
    return x * (h % 1000).astype(x.dtype)


base["harness"].serve(base["prepare"], timed=not base["REFERENCE"])
