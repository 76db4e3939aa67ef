"""Writes the .npy files that the tests read, with NumPy. Run it in this folder."""

import numpy as np

counts = np.arange(24).reshape(2, 4, 3)
np.save("plain.npy", counts.astype("<f4"))
np.save("fortran_big_endian.npy", np.asfortranarray(counts.astype(">f4")))
with open("version_2.npy", "wb") as file:
    np.lib.format.write_array(file, counts.astype("<f4"), version=(2, 0))
np.save("flags.npy", np.array([0, 1, 7], "u1").view(bool))
np.save("scalar.npy", np.int64(-5))
np.save("structured.npy", np.zeros(2, [("a", "<u4"), ("b", "<f4")]))
np.savez("stored.npz", counts=counts.astype("<f4"), scalar=np.int64(-5))
np.savez_compressed("compressed.npz", counts=np.asfortranarray(counts.astype(">f4")))
