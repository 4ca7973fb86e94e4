"""Label maps in a few kilobytes."""

import zlib
from dataclasses import dataclass

import numpy as np


@dataclass
class PackedMap:
    """An integer map, compressed, since a collection has thousands."""

    data: bytes
    shape: list[int]
    dtype: str

    @classmethod
    def of(cls, values: np.ndarray) -> "PackedMap":
        """Pack an (H, W) integer array."""
        dtype = np.promote_types(np.min_scalar_type(values.min()), np.min_scalar_type(values.max()))
        small = values.astype(dtype.newbyteorder("<"))
        small[1:] -= small[:-1].copy()  # rows are alike, so their differences are long runs
        packer = zlib.compressobj(strategy=zlib.Z_RLE)
        return cls(
            packer.compress(small.tobytes()) + packer.flush(), [*small.shape], small.dtype.str
        )

    def unpack(self) -> np.ndarray:
        """Return the (H, W) int32 array."""
        size = np.dtype(self.dtype).itemsize * self.shape[0] * self.shape[1]
        steps = np.frombuffer(zlib.decompressobj().decompress(self.data, size), self.dtype)
        return np.cumsum(steps.reshape(self.shape), axis=0, dtype=steps.dtype).astype(np.int32)
