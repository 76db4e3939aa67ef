"""The system of `solvers cg`, in Warp on the CPU."""

import time

import numpy as np
import warp as wp
import warp.optim.linear as linear
import warp.sparse as sparse

SIDE = 1000
grid = np.arange(SIDE * SIDE, dtype=np.int32).reshape(SIDE, SIDE)
pairs = [(grid, grid), (grid[1:], grid[:-1]), (grid[:-1], grid[1:]), (grid[:, 1:], grid[:, :-1]), (grid[:, :-1], grid[:, 1:])]
rows, columns = (np.concatenate([pair[k].ravel() for pair in pairs]) for k in range(2))
values = np.where(rows == columns, 4.01, -1).astype(np.float32)

wp.set_device("cpu")
a = sparse.bsr_from_triplets(grid.size, grid.size, wp.array(rows), wp.array(columns), wp.array(values))
b, times = wp.ones(grid.size), []
for _ in range(3):
    start = time.perf_counter()
    iterations, *_ = linear.cg(a, b, wp.zeros(grid.size), tol=1e-4, M=linear.preconditioner(a, "diag"))
    times.append(time.perf_counter() - start)
print(f"CG: {iterations} iterations in {min(times):.3f} s")
