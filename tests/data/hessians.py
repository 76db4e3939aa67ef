"""Writes hessians.json: JAX's Hessians of the losses in tests/suite/derivatives.rs."""

import json
import pathlib

import jax
import jax.numpy as jnp

jax.config.update("jax_enable_x64", True)
BEST = jnp.array([0.3, -0.8, 1.1, 0.4, 1.5])


def chain(z):
    x, v, stiffness = z[:4], jnp.zeros(4), z[4]
    for _ in range(6):
        pull = stiffness * jnp.sin(x[1:] - x[:-1])
        force = jnp.zeros(4).at[:-1].add(pull).at[1:].add(-pull)
        v = v + 0.2 * force
        v = jnp.where(v > 0, v / (1 + v * v), v)
        x = x + 0.2 * v
    return jnp.concatenate([x, jax.nn.softmax(v)])


def misfit(z):
    return jnp.sum((chain(z) - chain(BEST)) ** 2)


cases = [{"at": z.tolist(), "hessian": jax.hessian(misfit)(z).ravel().tolist()} for z in [BEST, BEST[::-1]]]
pathlib.Path(__file__).with_suffix(".json").write_text(json.dumps(cases) + "\n")
