"""Writes operations.jsonl: what NumPy and JAX give for array operations on random shapes, strides and axes.

Run it with NumPy and JAX installed. Inputs come from `noise`, which the tests also have, and each
result is stored as its shape and a `digest`: its products with two lists of noise.
"""

import json
import pathlib
import random

import jax
import jax.numpy as jnp
import numpy as np

jax.config.update("jax_enable_x64", True)
random.seed(0)


def noise(shape, seed):
    x = np.arange(int(np.prod(shape)), dtype=np.uint64) + np.uint64(1_000_003 * (seed + 1))
    for _ in range(2):
        x = x * np.uint64(0x9E3779B97F4A7C15)
        x ^= x >> np.uint64(32)
    return ((x >> np.uint64(11)) / 2.0**52 - 1.0).reshape(shape)


def digest(x):
    return [float(np.sum(np.asarray(x, dtype=float) * noise(np.shape(x), seed))) for seed in (100, 101)]


def strided(shape):
    """A view of `shape`: a stored array, sliced by `steps` and then permuted by `order`."""
    order, steps = list(range(len(shape))), [1] * len(shape)
    if random.random() < 0.5:
        random.shuffle(order)
        steps = [random.choice([1, 1, -1, 2]) for _ in shape]
    return {"stored": [shape[order.index(k)] * abs(step) for k, step in enumerate(steps)], "steps": steps, "order": order}


def view(x, how):
    return x[tuple(slice(None, None, step) for step in how["steps"])].transpose(how["order"])


def softmax(m, x, axis):
    e = m.exp(x - x.max(axis, keepdims=True))
    return e / e.sum(axis, keepdims=True)


def attention(m, q, k, v, causal):
    scores = q @ m.swapaxes(k, -1, -2) / np.sqrt(q.shape[-1])
    return softmax(m, m.where(np.tri(*scores.shape[-2:], dtype=bool) | (not causal), scores, -np.inf), -1) @ v


def picks(shape, extent):
    return np.floor(noise(shape, 50) * extent).astype(int)


def scattered(x, y, axis):
    index = list(np.indices(x.shape))
    index[axis] = picks(x.shape, x.shape[axis])
    return jnp.asarray(x).at[tuple(index)].add(y)


def pooled(m, x):
    h, w = (x.shape[-2] - 2) // 2 + 1, x.shape[-1] - 2
    return m.stack([x[..., i : i + 2 * h - 1 : 2, j : j + w] for i in range(2) for j in range(3)]).max(0)


def over(name, **options):
    return lambda m, p, x: getattr(m, name)(x, tuple(p["axes"]), keepdims=p["flag"], **options)


OF_ONE = {
    **{name: over(name) for name in ["sum", "mean", "min", "max", "var"]},
    "prod": lambda m, p, x: over("prod")(m, p, 1 + x / 8),
    "std": over("std", ddof=1),
    "argmin": lambda m, p, x: m.argmin(x, p["axis"]) * 1.0,
    "argmax": lambda m, p, x: m.argmax(x, p["axis"]) * 1.0,
    "cumsum": lambda m, p, x: m.cumsum(x, p["axis"]),
    "cumsum_back": lambda m, p, x: m.flip(m.cumsum(m.flip(x, p["axis"]), p["axis"]), p["axis"]) - x,
    "sort": lambda m, p, x: m.sort(x, p["axis"]),
    "argsort": lambda m, p, x: m.argsort(x, p["axis"]) * 1.0,
    "softmax": lambda m, p, x: softmax(m, x, p["axis"]),
    "log_softmax": lambda m, p, x: m.log(softmax(m, x, p["axis"])),
    "flip": lambda m, p, x: m.flip(x, tuple(p["axes"])),
    "repeat": lambda m, p, x: m.repeat(x, 3, p["axis"]),
    "flatten": lambda m, p, x: x.ravel(),
    "functions": lambda m, p, x: m.tanh(x) * m.exp(x) + m.log1p(x * x) - m.maximum(x, 0) + x / (1 + m.exp(-x)),
    "take": lambda m, p, x: m.take(x, picks([2, 3], x.shape[p["axis"]]), p["axis"]),
    "gather": lambda m, p, x: m.take_along_axis(x, picks(x.shape, x.shape[p["axis"]]), p["axis"]),
    "mask": lambda m, p, x: x[noise(x.shape[:1], 50) > -0.5],
}
OF_MATRICES = {
    "triu": lambda m, p, x: m.triu(x, p["axis"]),
    "tril": lambda m, p, x: m.tril(x, p["axis"]),
    "trace": lambda m, p, x: m.trace(x, p["axis"]),
    "mixed_index": lambda m, p, x: x[picks([3], x.shape[0]), ..., None, picks([2, 1], x.shape[-1])],
    "assign": lambda m, p, x: jnp.asarray(x).at[::-2, ..., -1].set(x[0, ..., 0] * 3),
    "max_pool2d": lambda m, p, x: pooled(m, x),
}
OF_ALIKE = {
    "concatenate": lambda m, p, x, y: m.concatenate([x, y, x], p["axis"]),
    "stack": lambda m, p, x, y: m.stack([x, y], p["axis"]),
    "scatter_add": lambda m, p, x, y: scattered(x, y, p["axis"]),
}
OF_BROADCAST = {
    "arithmetic": lambda m, p, x, y: (x + y) * x - y / (2 + x),
    "select": lambda m, p, x, y: m.where(x > y, x, 2 * y),
    "atan2": lambda m, p, x, y: m.arctan2(x, y),
}


def random_shape(least_rank=1, least=2):
    shape = [random.randint(least, 6) for _ in range(random.randint(least_rank, 4))]
    if random.random() < 0.5:
        shape[random.randrange(len(shape))] = random.choice([17, 70, 300, 5000 if len(shape) < 3 else 130])
    return shape


def squashed(shape):
    return [random.choice([n, n, 1]) for n in shape][random.randint(0, len(shape)) :]


def cases():
    for _ in range(6):
        for name, f in OF_ONE.items():
            yield name, f, [random_shape()]
        for name, f in OF_MATRICES.items():
            yield name, f, [random_shape(2, 3)]
        for name, f in OF_ALIKE.items():
            yield name, f, [random_shape()] * 2
        for name, f in OF_BROADCAST.items():
            shape = random_shape()
            yield name, f, [shape, squashed(shape)]
        for _ in range(2):
            *batch, n, k = random_shape(2)
            yield "matmul", lambda m, p, x, y: x @ y, [[*batch, n, k], random.choice([[k], [*squashed(batch), k, 7]])]
        batch, n, l = random_shape()[:1] if random.random() < 0.3 else [], random.choice([3, 70, 600]), random.choice([5, 600])
        batch = [min(b, 3) for b in batch]
        yield "attention", lambda m, p, q, k, v: attention(m, q, k, v, p["flag"]), [[*batch, n, 4], [*batch, l, 4], [*batch, l, 3]]


def fixture(name, f, shapes):
    rank, views = len(shapes[0]), [strided(shape) for shape in shapes]
    axes = [axis - rank * random.randint(0, 1) for axis in random.sample(range(rank), random.randint(1, rank))]
    p = {"name": name, "views": views, "axes": axes, "axis": axes[0], "flag": random.random() < 0.5}
    stored = [noise(how["stored"], k) for k, how in enumerate(views)]
    direction = [noise(how["stored"], 10 + k) for k, how in enumerate(views)]
    run = lambda m, stored: f(m, p, *map(view, stored, views))
    y = run(np, stored)
    loss = lambda stored: jnp.sum(noise(y.shape, 20) * run(jnp, stored) ** 2)
    gradient, curvature = jax.jit(lambda x, v: jax.jvp(jax.grad(loss), [x], [v]))(stored, direction)
    tangent = jax.jit(lambda x, v: jax.jvp(lambda x: run(jnp, x), [x], [v])[1])(stored, direction)
    digests = lambda arrays: [number for array in arrays for number in digest(array)]
    return {**p, "shape": y.shape, "value": digest(y), "tangent": digest(tangent), "gradient": digests(gradient), "hvp": digests(curvature)}


lines = [json.dumps(fixture(*case), separators=(",", ":")) + "\n" for case in cases()]
pathlib.Path(__file__).with_suffix(".jsonl").write_text("".join(lines))
