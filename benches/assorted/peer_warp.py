"""The assorted kernels in NVIDIA Warp, at its default settings."""

from shared import peer

base = peer("warp")
wp, kernel, Floats, Ints, Vecs, Grid = (base[name] for name in "wp kernel Floats Ints Vecs Grid".split())
base["ACCUMULATES"].update({"splat", "histogram"})
Volume, Image, Hidden = wp.array3d(dtype=float), wp.array2d(dtype=wp.vec3), wp.types.vector(16, float)


@kernel
def splat(x: Vecs, v: Vecs, out: wp.array3d(dtype=wp.vec3)):
    p = wp.tid()
    cell = wp.vec3(wp.floor(x[p][0] - 0.5), wp.floor(x[p][1] - 0.5), wp.floor(x[p][2] - 0.5))
    f = x[p] - cell
    a, b, c = wp.vec3(1.5) - f, f - wp.vec3(1.0), f - wp.vec3(0.5)
    w = wp.matrix_from_rows(0.5 * wp.cw_mul(a, a), wp.vec3(0.75) - wp.cw_mul(b, b), 0.5 * wp.cw_mul(c, c))
    for i in range(3):
        for j in range(3):
            for k in range(3):
                wp.atomic_add(out, int(cell[0]) + i, int(cell[1]) + j, int(cell[2]) + k, w[i, 0] * w[j, 1] * w[k, 2] * v[p])


@kernel
def heat(u: Volume, out: Volume):
    i, j, k = wp.tid()
    last = u.shape[0] - 1
    around = u[wp.max(i - 1, 0), j, k] + u[wp.min(i + 1, last), j, k] + u[i, wp.max(j - 1, 0), k]
    around += u[i, wp.min(j + 1, last), k] + u[i, j, wp.max(k - 1, 0)] + u[i, j, wp.min(k + 1, last)]
    out[i, j, k] = u[i, j, k] + 0.1 * (around - 6.0 * u[i, j, k])


@wp.func
def activate(z: Hidden):
    h = Hidden()
    for k in range(16):
        h[k] = wp.tanh(z[k])
    return h


@kernel
def mlp(
    x: wp.array(dtype=wp.vec4),
    w1: wp.array(dtype=wp.types.matrix((16, 4), float)),
    w2: wp.array(dtype=wp.types.matrix((16, 16), float)),
    w3: wp.array(dtype=Hidden),
    out: Floats,
):
    i = wp.tid()
    out[i] = wp.dot(w3[0], activate(w2[0] * activate(w1[0] * x[i])))


@wp.func
def slope(y: wp.vec2):
    return wp.vec2(y[1], -wp.sin(y[0]) - 0.1 * y[1])


@kernel
def pendulum(start: wp.array(dtype=wp.vec2), out: wp.array(dtype=wp.vec2)):
    y = start[wp.tid()]
    for _ in range(200):
        y = y + 0.02 * slope(y + 0.01 * slope(y))
    out[wp.tid()] = y


@kernel
def histogram(x: Floats, w: Floats, out: Floats):
    i = wp.tid()
    wp.atomic_add(out, int(x[i] * 256.0), w[i])


@kernel
def rows(start: Ints, end: Ints, column: Ints, value: Floats, x: Floats, out: Floats):
    i = wp.tid()
    total = float(0.0)
    for k in range(start[i], end[i]):
        total += value[k] * x[column[k]]
    out[i] = total


@kernel
def doubles(x: wp.array(dtype=wp.vec3d), out: wp.array(dtype=wp.float64)):
    p = x[wp.tid()]
    r = wp.length(p)
    out[wp.tid()] = wp.exp(-r) / r + wp.sin(p[0]) * wp.log(r) + wp.pow(r, p[1])


@kernel
def strided(a: Grid, b: Grid, c: Grid, out: Grid):
    i, j = wp.tid()
    out[i, j] = a[i, j] * b[j, i] + c[i, 2 * j]


@kernel
def blur(image: Image, taps: Grid, out: Image):
    i, j = wp.tid()
    last = image.shape[0] - 1
    total = wp.vec3()
    for di in range(5):
        for dj in range(5):
            total += taps[di, dj] * image[wp.clamp(i + di - 2, 0, last), wp.clamp(j + dj - 2, 0, last)]
    out[i, j] = total


@kernel
def hashing(x: Floats, out: Floats):
    i = wp.tid()
    h = wp.uint32(i)
    for _ in range(8):
        h = h * wp.uint32(747796405) + wp.uint32(2891336453)
        h = (h >> ((h >> wp.uint32(28)) + wp.uint32(4))) ^ h
    out[i] = x[i] * float(h % wp.uint32(1000))


base["harness"].serve(base["prepare"])
