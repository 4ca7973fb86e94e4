"""Label maps compressed to a few kilobytes, since a collection holds thousands."""

import zlib
from dataclasses import dataclass

import numpy as np

from ..runtime.stages import Stage
from .regions import Runs


@dataclass
class PackedMap(Stage, kind="packed_map"):
    """Any integer map, as deflated differences between rows. Model files hold this form."""

    data: bytes
    shape: list[int]
    dtype: str

    @classmethod
    def of(cls, values: np.ndarray) -> PackedMap:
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

    def compact(self) -> PackedMap:
        """Return the smallest form, which this already is."""
        return self


@dataclass
class PackedRuns:
    """Superpixels as the label and length of each run: twice as large as `PackedMap`, but fast."""

    data: bytes
    shape: list[int]
    itemsize: int

    @classmethod
    def of(cls, runs: Runs) -> PackedRuns:
        """Pack runs."""
        table = np.array([runs.values, runs.ends])
        table[1, 1:] -= runs.ends[:-1]
        itemsize = np.min_scalar_type(table.max()).itemsize
        return cls(table.astype(f"<u{itemsize}").tobytes(), [*runs.shape], itemsize)

    def unpack(self) -> np.ndarray:
        """Return the (H, W) int32 array."""
        values, lengths = np.frombuffer(self.data, f"<u{self.itemsize}").reshape(2, -1)
        return np.repeat(values.astype(np.int32), lengths).reshape(self.shape)

    def compact(self) -> PackedMap:
        """Return the smallest form."""
        return PackedMap.of(self.unpack())
