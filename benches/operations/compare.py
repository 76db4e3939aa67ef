"""Times array operations in wp, NumPy and jitted JAX, and checks that they agree.

Usage: compare.py target/release/examples/operations [NAME..]
"""

import subprocess
import sys
import time
from statistics import geometric_mean

import jax
import jax.numpy as jnp
import numpy as np

SHAPES = {100: (10, 10), 10_000: (100, 100), 10_000_000: (2500, 4000)}


def softmax(m, x, axis):
    e = m.exp(x - x.max(axis, keepdims=True))
    return e / e.sum(axis, keepdims=True)


def attention(m, x, y):
    side = min(len(x), 100)
    q, k = x.reshape(-1, side, side), y.reshape(-1, side, side)
    return softmax(m, q @ k.swapaxes(1, 2) * np.float32(side**-0.5), -1) @ q


def scatter_add(m, x, y, index, axis):
    places = [m.arange(x.shape[0])[:, None], m.arange(x.shape[1])]
    places[axis] = index
    if m is jnp:
        return y.at[tuple(places)].add(x)
    out = y.copy()
    np.add.at(out, tuple(places), x)
    return out


OPERATIONS = {
    "add": lambda m, x, y, i, axis: x + y,
    "mul": lambda m, x, y, i, axis: x * y,
    "exp": lambda m, x, y, i, axis: m.exp(x),
    "ln": lambda m, x, y, i, axis: m.log(x),
    "tanh": lambda m, x, y, i, axis: m.tanh(x),
    "relu": lambda m, x, y, i, axis: m.maximum(x, 0),
    "sigmoid": lambda m, x, y, i, axis: 1 / (1 + m.exp(-x)),
    "select": lambda m, x, y, i, axis: m.where(x > y, x, y),
    "transpose": lambda m, x, y, i, axis: x.T.copy(),
    "triu": lambda m, x, y, i, axis: m.triu(x),
    "max_pool2d": lambda m, x, y, i, axis: m.maximum(m.maximum(x[::2, ::2], x[::2, 1::2]), m.maximum(x[1::2, ::2], x[1::2, 1::2])),
    "matmul": lambda m, x, y, i, axis: x @ y.T,
    "attention": lambda m, x, y, i, axis: attention(m, x, y),
    **{name: lambda m, x, y, i, axis, name=name: getattr(m, name)(x, axis) for name in "sum mean prod max argmax var cumsum sort".split()},
    "softmax": lambda m, x, y, i, axis: softmax(m, x, axis),
    "flip": lambda m, x, y, i, axis: m.flip(x, axis).copy(),
    "concatenate": lambda m, x, y, i, axis: m.concatenate([x, y], axis),
    "repeat": lambda m, x, y, i, axis: m.repeat(x, 2, axis),
    "gather": lambda m, x, y, i, axis: m.take_along_axis(x, i, axis),
    "scatter_add": scatter_add,
}


def best_microseconds(call):
    call()
    times, stop = [], time.perf_counter() + 0.05
    while len(times) < 2 or time.perf_counter() < stop:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times) * 1e6


def noise(shape, seed):
    k = np.arange(shape[0] * shape[1], dtype=np.uint32)
    return (((k + seed) * (k + 7) * np.uint32(2_654_435_761)).astype(np.float32) / 2**35 + 0.9375).reshape(shape)


def peers(name, axis, shape, magnitude):
    """The microseconds of the faster peer, and of JAX with the gradient."""
    x, y = noise(shape, 1), noise(shape, 2)
    arrays, f = (x, y, ((y - 0.9375) * (8 * (shape[axis] - 1))).astype(np.int32)), OPERATIONS[name]
    assert np.isclose(np.abs(f(np, *arrays, axis)).sum(dtype=float), magnitude, rtol=1e-3), name
    placed, jitted = jax.device_put(arrays), jax.jit(lambda *arrays: f(jnp, *arrays, axis))
    forward = min(best_microseconds(lambda: f(np, *arrays, axis)), best_microseconds(lambda: jitted(*placed).block_until_ready()))
    if name == "argmax":
        return forward, None

    @jax.jit
    def both(seed, x, *rest):
        output, pull_back = jax.vjp(lambda x: f(jnp, x, *rest, axis), x)
        return output, pull_back(seed)[0]

    seed = jitted(*placed)
    return forward, best_microseconds(lambda: both(seed, *placed)[1].block_until_ready())


ratios = {}
print("operation    axis     size  forward us  speed-up gradient us  speed-up")
for line in subprocess.run(sys.argv[1:], check=True, stdout=subprocess.PIPE, text=True).stdout.splitlines():
    name, axis, size, magnitude, *ours = line.split()
    print(f"{name:12} {axis:>4} {size:>8}", end="")
    for kind, own, peer in zip(["forward", "gradient"], map(float, ours), peers(name, int(axis), SHAPES[int(size)], float(magnitude))):
        if peer:
            ratios.setdefault((kind, int(size)), []).append(peer / own)
            print(f" {own:11.1f} {peer / own:8.2f}x", end="")
    print(flush=True)
for (kind, size), values in {**ratios, ("all", "sizes"): sum(ratios.values(), [])}.items():
    print(f"{kind} {size}: {geometric_mean(values):.2f}x, least {min(values):.2f}x, {sum(v < 0.8 for v in values)} of {len(values)} under 0.8x")
