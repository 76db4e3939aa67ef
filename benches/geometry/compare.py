"""Times spatial builds and queries in wp and in Warp on the CPU, and checks that they agree.

Usage: compare.py target/release/examples/geometry MESH.obj
"""

import subprocess
import sys
import tempfile
import timeit
from statistics import geometric_mean

import numpy as np
import warp as wp

COUNT, RADIUS = 100_000, 0.025
Points, Numbers = wp.array(dtype=wp.vec3), wp.array(dtype=float)


@wp.kernel
def neighbors(grid: wp.uint64, points: Points, out: Numbers):
    p, count = points[wp.hash_grid_point_id(grid, wp.tid())], float(0.0)
    for j in wp.hash_grid_query(grid, p, RADIUS):
        if wp.length_sq(points[j] - p) <= RADIUS * RADIUS:
            count += 1.0
    out[wp.tid()] = count


@wp.kernel
def closest_point(mesh: wp.uint64, points: Points, out: Numbers):
    p = points[wp.tid()]
    it = wp.mesh_query_point_no_sign(mesh, p, 10.0)
    out[wp.tid()] = wp.length(p - wp.mesh_eval_position(mesh, it.face, it.u, it.v))


@wp.kernel
def signed_distance(mesh: wp.uint64, points: Points, out: Numbers):
    p = points[wp.tid()]
    it = wp.mesh_query_point_sign_winding_number(mesh, p, 10.0)
    out[wp.tid()] = it.sign * wp.length(p - wp.mesh_eval_position(mesh, it.face, it.u, it.v))


@wp.kernel
def ray_cast(mesh: wp.uint64, points: Points, out: Numbers):
    p = points[wp.tid()]
    it = wp.mesh_query_ray(mesh, p, wp.normalize(wp.vec3(0.5) - p), 10.0)
    out[wp.tid()] = wp.where(it.result, it.t, 0.0)


@wp.kernel
def overlaps(mesh: wp.uint64, points: Points, out: Numbers):
    p, count = points[wp.tid()], float(0.0)
    for face in wp.mesh_query_aabb(mesh, p - wp.vec3(RADIUS), p + wp.vec3(RADIUS)):
        count += 1.0
    out[wp.tid()] = count


lines = [line.split() for line in open(sys.argv[2])]
vertices = np.array([words[1:4] for words in lines if words[:1] == ["v"]], np.float32)
vertices = (vertices - vertices.min(0)) / np.ptp(vertices, axis=0).max()
faces = np.array([[int(word.split("/")[0]) - 1 for word in words[1:4]] for words in lines if words[:1] == ["f"]], np.uint32)
points = np.random.default_rng(0).random((COUNT, 3), np.float32)
with tempfile.TemporaryDirectory() as folder:
    for name in ["vertices", "faces", "points"]:
        np.save(f"{folder}/{name}.npy", globals()[name])
    ours = subprocess.run([sys.argv[1], folder], check=True, stdout=subprocess.PIPE, text=True).stdout

wp.set_device("cpu")
vertices, points, faces = wp.array(vertices, wp.vec3), wp.array(points, wp.vec3), wp.array(faces.ravel().astype(np.int32))
build = lambda: wp.Mesh(vertices, faces, support_winding_number=True)
mesh, grid, out, ratios = build(), wp.HashGrid(64, 64, 64), wp.zeros(COUNT), []
builds = {"grid_build": lambda: grid.build(points, RADIUS), "mesh_build": build, "mesh_refit": mesh.refit}
for name, own, check in map(str.split, ours.splitlines()):
    work = builds.get(name, lambda: wp.launch(globals()[name], COUNT, [(grid if name == "neighbors" else mesh).id, points, out]))
    peer = min(timeit.repeat(work, number=1, repeat=3)) * 1e3
    assert name in builds or np.isclose(out.numpy().mean(), float(check), rtol=1e-3), name
    ratios.append(peer / float(own))
    print(f"| {name} | {peer:.3g} | {float(own):.3g} | {ratios[-1]:.1f}x |", flush=True)
print(f"geometric mean {geometric_mean(ratios):.1f}x")
