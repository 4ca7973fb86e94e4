"""Boolean pictures as the lengths of their runs, which start with a run of false pixels."""

import numpy as np


def run_lengths(crop: np.ndarray, corner: tuple[int, ...], size: tuple[int, ...]) -> np.ndarray:
    """Encode, row by row, a picture that is false but for a crop at (x, y) `corner`."""
    rows, columns = np.nonzero(np.diff(np.pad(crop, ((0, 0), (1, 1))), axis=1))
    edges, uses = np.unique((rows + corner[1]) * size[1] + columns + corner[0], return_counts=True)
    # An edge that occurs twice is where a run goes on into the next row.
    return np.trim_zeros(np.diff(edges[uses == 1], prepend=0, append=size[0] * size[1]), "b")


def expand_runs(lengths: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Undo `run_lengths`, giving a boolean picture of this size."""
    return np.repeat(np.arange(len(lengths)) % 2 == 1, lengths).reshape(size)


def check_runs(lengths: np.ndarray, size: tuple[int, int]) -> None:
    """Refuse run lengths that do not fill a picture of this size exactly."""
    n_pixels = size[0] * size[1]
    if ((lengths < 0) | (lengths > n_pixels)).any() or lengths.sum() != n_pixels:
        raise ValueError("its run lengths do not add up to the size of the image")


def decode_counts(counts: str | bytes | list[int]) -> np.ndarray:
    """Return the run lengths in either of COCO's forms.

    pycocotools reads past the end of a damaged string, and leaves pixels unset after a short one.
    In the compressed form each character holds five bits, a sixth that says that more follow,
    and at the end of a number its sign; from the fourth on, a number is a difference from the
    one two before it.
    """
    if not isinstance(counts, str | bytes):
        return np.array(counts, np.int64).reshape(-1)
    codes = np.frombuffer(counts.encode() if isinstance(counts, str) else counts, np.uint8) - 48
    if not len(codes) or codes.max() > 63 or codes[-1] & 32:
        raise ValueError("its run lengths are damaged")
    last = np.flatnonzero(codes < 32)
    sizes = np.diff(last, prepend=-1)
    if sizes.max() > 7:
        raise ValueError("its run lengths are damaged")
    first = last - sizes + 1
    shifts = 5 * (np.arange(len(codes)) - np.repeat(first, sizes))
    numbers = np.add.reduceat((codes & 31).astype(np.int64) << shifts, first)
    numbers -= (codes[last] >> 4).astype(np.int64) << 5 * sizes
    numbers[1::2], numbers[2::2] = np.cumsum(numbers[1::2]), np.cumsum(numbers[2::2])
    return numbers


def expand_counts(counts: str | bytes | list[int], size: tuple[int, int]) -> np.ndarray:
    """Return the (H, W) picture that COCO's run lengths stand for."""
    return expand_runs(decode_counts(counts), size[::-1]).T  # COCO goes column by column
