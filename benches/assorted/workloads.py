"""Inputs of ten kernels that are unlike the workloads of ../peers, and follow their protocol."""

import numpy as np

WORKLOADS = {}


def workload(make):
    WORKLOADS[make.__name__] = make
    return make


def count(base, scale, dims=1):
    return max(3, round(base * scale ** (1 / dims)))


@workload
def splat(rng, scale):
    n = count(200_000, scale)
    x = rng.uniform(1, 30, (n, 3))
    return {"x": x[np.lexsort(x.astype(int).T[::-1])], "v": rng.normal(size=(n, 3))}, (32, 32, 32, 3), ["x", "v"]


@workload
def heat(rng, scale):
    shape = (count(150, scale, 3),) * 3
    return {"u": rng.normal(size=shape)}, shape, ["u"]


@workload
def mlp(rng, scale):
    n = count(200_000, scale)
    weights = {"w1": (1, 16, 4), "w2": (1, 16, 16), "w3": (1, 16)}
    return {"x": rng.normal(size=(n, 4))} | {k: rng.normal(size=s) / 3 for k, s in weights.items()}, (n,), list(weights)


@workload
def pendulum(rng, scale):
    n = count(20_000, scale)
    return {"start": rng.uniform(-1, 1, (n, 2))}, (n, 2), ["start"]


@workload
def histogram(rng, scale):
    n = count(4_000_000, scale)
    return {"x": rng.integers(0, 256, n) / 256 + 0.001, "w": rng.uniform(0.5, 1.5, n)}, (256,), ["w"]


@workload
def rows(rng, scale):
    n = count(200_000, scale)
    lengths = rng.integers(4, 29, n)
    end = np.cumsum(lengths)
    column = (np.repeat(np.arange(n), lengths) + rng.integers(-200, 200, end[-1])) % n
    inputs = {"start": end - lengths, "end": end, "column": column, "value": rng.normal(size=end[-1])}
    return inputs | {"x": rng.normal(size=n)}, (n,), ["value", "x"]


@workload
def doubles(rng, scale):
    n = count(500_000, scale)
    return {"x": rng.uniform(0.5, 1.5, (n, 3))}, (n,), ["x"]


doubles.floats = "float64"


@workload
def strided(rng, scale):
    n = count(1200, scale, 2)
    return {"a": rng.normal(size=(n, n)), "b": rng.normal(size=(n, n)), "c": rng.normal(size=(n, 2 * n))}, (n, n), list("abc")


@workload
def blur(rng, scale):
    n = count(700, scale, 2)
    return {"image": rng.uniform(size=(n, n, 3)), "taps": rng.uniform(size=(5, 5))}, (n, n, 3), ["image", "taps"]


@workload
def hashing(rng, scale):
    n = count(2_000_000, scale)
    return {"x": rng.normal(size=n)}, (n,), ["x"]
