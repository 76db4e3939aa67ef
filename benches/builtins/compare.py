"""Times each family of builtins in wp and in Warp on the CPU, and checks that they agree.

Usage: compare.py target/release/examples/builtins [FAMILY..]
"""

import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import warp as wp

sys.path.insert(0, str(Path(__file__).parent.parent / "peers"))
from harness import best_ms

COUNT = 200_000
# The two have their own generators, so these agree only in distribution.
UNCHECKED = {"random", "noise"}


@wp.func
def xyz(v: wp.vec4):
    return wp.vec3(v[0], v[1], v[2])


@wp.func
def matrix(a: wp.vec4, b: wp.vec4, c: wp.vec4):
    return wp.matrix_from_rows(xyz(a), xyz(b), xyz(c)) + wp.diag(wp.vec3(8.0, 5.0, 3.0))


@wp.func
def rotation(v: wp.vec4):
    return wp.normalize(wp.quat(v[0], v[1], v[2], v[3] + 2.0))


@wp.func
def scalars(a: Any, b: Any, c: Any, i: int):
    two = type(a[0])(2.0)
    first = wp.sin(a[0]) + wp.tanh(a[1]) + wp.exp(a[2]) + wp.log(a[3] + two) + wp.atan2(b[0], b[1] + two)
    return first + wp.pow(b[2] + two, b[3]) + wp.acos(c[0] / two) + wp.sqrt(c[1] + two) + wp.cos(c[2]) * wp.abs(c[3])


@wp.func
def vectors_f16(a: wp.vec4h, b: wp.vec4h, c: wp.vec4h, i: int):
    return wp.dot(a, b) + wp.length(wp.cw_mul(a, c) + b) + wp.dot(wp.min(a, c), c)


@wp.func
def vectors(a: wp.vec4, b: wp.vec4, c: wp.vec4, i: int):
    return wp.dot(wp.normalize(wp.cross(xyz(a), xyz(b))), xyz(c)) + wp.length(a - b) + wp.dot(wp.min(a, c), b)


@wp.func
def matrices(a: wp.vec4, b: wp.vec4, c: wp.vec4, i: int):
    m = matrix(a, b, c)
    return wp.trace(wp.inverse(m) * wp.transpose(m)) + wp.determinant(m) + wp.ddot(wp.outer(a, b), wp.outer(b, c))


@wp.func
def decompositions(a: wp.vec4, b: wp.vec4, c: wp.vec4, i: int):
    m = matrix(a, b, c)
    u, s, v = wp.svd3(m)
    vectors, values = wp.eig3(m + wp.transpose(m))
    q, r = wp.qr3(m)
    return s[0] + s[1] + s[2] + wp.length(values) + wp.length(wp.get_diag(r))


@wp.func
def quaternions(a: wp.vec4, b: wp.vec4, c: wp.vec4, i: int):
    q = wp.quat_slerp(rotation(a), rotation(b), 0.3) * wp.quat_from_axis_angle(wp.vec3(0.0, 0.0, 1.0), c[3])
    return wp.quat_rotate(q, xyz(c))[0] + wp.trace(wp.quat_to_matrix(q))


@wp.func
def transforms(a: wp.vec4, b: wp.vec4, c: wp.vec4, i: int):
    s, t = wp.transform(xyz(c), rotation(a)), wp.transform(xyz(a), rotation(b))
    return wp.dot(wp.transform_point(s * wp.transform_inverse(t), xyz(b)), wp.transform_vector(s, xyz(c)))


@wp.func
def spatial(a: wp.vec4, b: wp.vec4, c: wp.vec4, i: int):
    u, v, w = wp.spatial_vector(xyz(a), xyz(b)), wp.spatial_vector(xyz(b), xyz(c)), wp.spatial_vector(xyz(c), xyz(a))
    return wp.spatial_dot(wp.spatial_cross(u, v), wp.spatial_cross_dual(v, w))


@wp.func
def random(a: wp.vec4, b: wp.vec4, c: wp.vec4, i: int):
    state = wp.rand_init(42, i)
    return a[0] * wp.randf(state) + b[0] * wp.randn(state) + wp.dot(wp.sample_unit_sphere_surface(state), xyz(c))


@wp.func
def noise(a: wp.vec4, b: wp.vec4, c: wp.vec4, i: int):
    return wp.noise(wp.uint32(1), xyz(a) * 9.0) + wp.dot(wp.curlnoise(wp.uint32(2), xyz(b) * 9.0), xyz(c))


def pointwise(function, vector=wp.vec4, scalar=wp.float32):
    @wp.kernel(module="unique")
    def kernel(a: wp.array(dtype=vector), b: wp.array(dtype=vector), c: wp.array(dtype=vector), y: wp.array(dtype=scalar)):
        i = wp.tid()
        y[i] = function(a[i], b[i], c[i], i)

    return kernel, vector, scalar


@wp.kernel(module="unique")
def atomics(a: wp.array(dtype=wp.vec4), b: wp.array(dtype=wp.vec4), c: wp.array(dtype=wp.vec4), y: wp.array(dtype=float)):
    i = wp.tid()
    wp.atomic_add(y, 0, wp.dot(a[i], b[i]))
    wp.atomic_add(y, 1 + i % 1000, a[i][0] * b[i][1])


FAMILIES = {
    "scalars": pointwise(scalars),
    "scalars_f64": pointwise(scalars, wp.vec4d, wp.float64),
    "vectors_f16": pointwise(vectors_f16, wp.vec4h, wp.float16),
    **{it.key: pointwise(it) for it in (vectors, matrices, decompositions, quaternions, transforms, spatial, random, noise)},
    "atomics": (atomics, wp.vec4, wp.float32),
}


def measure(command, name):
    """Warp's and wp's milliseconds, forward and gradient."""
    kernel, vector, scalar = FAMILIES[name]
    values = np.random.default_rng(1).uniform(-1, 1, (3, COUNT, 4)).astype(wp.dtype_to_numpy(scalar))
    inputs = [wp.array(it, dtype=vector, requires_grad=True, device="cpu") for it in values]
    y, seed = wp.zeros(COUNT, dtype=scalar, requires_grad=True, device="cpu"), wp.ones(COUNT, dtype=scalar, device="cpu")

    def forward():
        if name == "atomics":
            y.zero_()
        wp.launch(kernel, COUNT, [*inputs, y], device="cpu")

    def gradient():
        for array in inputs:
            array.grad.zero_()
        with wp.Tape() as tape:
            forward()
        tape.backward(grads={y: seed})

    theirs = [best_ms(forward, 0.4), best_ms(gradient, 0.4)]
    with tempfile.TemporaryDirectory() as folder:
        for letter, array in zip("abc", values):
            np.save(Path(folder, letter), array)
        ours = [float(it) for it in subprocess.check_output([command, name, folder]).split()]
        for file, want in (("y.npy", y), ("da.npy", inputs[0].grad)):
            want = want.numpy().astype(float)
            error = np.linalg.norm(np.load(Path(folder, file)) - want) / np.linalg.norm(want)
            if name not in UNCHECKED and not error < 1e-2:
                print(f"{name}: {file} differs from Warp's by {error:.2g}", file=sys.stderr)
    return theirs, ours


def main():
    wp.config.log_level = wp.LOG_WARNING
    print("| family | Warp forward | wp | ratio | Warp gradient | wp | ratio |\n|---|---|---|---|---|---|---|")
    ratios = []
    for name in sys.argv[2:] or FAMILIES:
        pairs = list(zip(*measure(sys.argv[1], name)))
        ratios.append([theirs / ours for theirs, ours in pairs])
        print(f"| {name} |", *(f"{theirs:.3g} | {ours:.3g} | {theirs / ours:.1f}x |" for theirs, ours in pairs), flush=True)
    print("| geometric mean | | | {:.1f}x | | | {:.1f}x |".format(*np.exp(np.log(ratios).mean(axis=0))))


main()
