"""Input nodes computed from RGB, and normals computed from depth.

Soft edges and soft segmentation follow M. Leordeanu, R. Sukthankar and C. Sminchisescu,
"Generalized Boundaries from Multiple Image Interpretations", IEEE TPAMI, 2014.
"""

from collections.abc import Mapping

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from mimseg.runtime.threads import serial_blas

type Floats = NDArray[np.float32]
HSV_BINS = (15, 11, 7)
PATCHES_ACROSS = 8


def hsv(rgb: Tensor) -> Tensor:
    """Convert (B, 3, H, W) RGB to hue, saturation and value, all in [0, 1]."""
    red, green, blue = rgb.split(1, 1)
    value = rgb.amax(1, keepdim=True)
    chroma = value - rgb.amin(1, keepdim=True)
    sixths = torch.where(
        value == red,
        green - blue,
        torch.where(value == green, blue - red + 2 * chroma, red - green + 4 * chroma),
    )
    hue = (sixths / (6 * chroma).clamp(min=1e-6)) % 1
    return torch.cat([hue, chroma / value.clamp(min=1e-6), value], 1)


def soft_edges(image: NDArray[np.uint8]) -> Floats:
    """Return the (H, W) boundary strength of an (H, W, 3) image, in [0, 1]."""
    lab = cv2.cvtColor(image.astype(np.float32) / 255, cv2.COLOR_RGB2Lab)
    lab = lab * np.array([0.01, 0.019, 0.019], np.float32)
    radius = max(0.016 * np.hypot(*image.shape[:2]), 1.5)
    y, x = np.mgrid[-int(radius) : int(radius) + 1, -int(radius) : int(radius) + 1]
    distance = np.hypot(x, y)
    kernel = x / np.maximum(distance, 1) * np.exp(-0.5 * (2.83 * distance / radius) ** 2)
    kernel *= distance <= radius
    kernel /= kernel[kernel > 0].sum()  # a step of height h responds with h
    # The strength is the root of the largest eigenvalue of the sum of J J^T over the channels.
    jx, jy = cv2.filter2D(lab, -1, kernel), cv2.filter2D(lab, -1, kernel.T)
    xx, yy, xy = (jx * jx).sum(2), (jy * jy).sum(2), (jx * jy).sum(2)
    return np.tanh(4 * np.sqrt((xx + yy) / 2 + np.hypot((xx - yy) / 2, xy)))


def soft_segmentation(image: NDArray[np.uint8]) -> Floats:
    """Return three (H, W, 3) figure-ground layers of an image, fitted to its colours in [0, 1]."""
    quantised = cv2.cvtColor(image, cv2.COLOR_RGB2HSV_FULL).astype(np.intp) * HSV_BINS // 256
    codes = np.ravel_multi_index(tuple(quantised.transpose(2, 0, 1)), HSV_BINS)
    _, colours, counts = np.unique(codes, return_inverse=True, return_counts=True)
    colours = colours.reshape(codes.shape)
    side = min(16, *codes.shape)
    windows = np.lib.stride_tricks.sliding_window_view(colours, (side, side))
    rows, columns = (np.linspace(0, n - 1, PATCHES_ACROSS).astype(int) for n in windows.shape[:2])
    patches = windows[rows[:, None], columns].reshape(PATCHES_ACROSS**2, -1)
    # Row p marks the colours that occur in patch p. Its projection on the main components of all
    # rows splits the colours into figure and ground.
    present = np.zeros((len(patches), len(counts)))
    np.put_along_axis(present, patches, 1, 1)
    mean = present.mean(0)
    with serial_blas():
        basis, variances = _principal(present - mean)
        basis = basis[:, : np.searchsorted(np.cumsum(variances), variances.sum() / 2) + 1]
        projections = basis @ (basis.T @ (present - mean))
        figure, ground = np.maximum(mean + projections, 0), np.maximum(mean - projections, 0)
        # A map depends only on the colour, so work on colours, weighted by their pixel counts.
        maps = ((figure + 1e-6) / (figure + ground + 2e-6)).T
        maps -= np.average(maps, 0, counts)
        root = np.sqrt(counts)[:, None]
        layers = np.column_stack([maps @ _principal((maps * root).T)[0][:, :3], np.ones(len(maps))])
        sums = [np.bincount(colours.ravel(), image[..., k].ravel()) for k in range(3)]
        affine = np.linalg.lstsq(layers * root, np.column_stack(sums) / 255 / root, rcond=1e-6)[0]
        return np.clip(layers @ affine, 0, 1).astype(np.float32)[colours]


def _principal(matrix: NDArray[np.float64]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Return the left singular vectors of a wide matrix and their squared values, largest first."""
    values, vectors = np.linalg.eigh(matrix @ matrix.T)
    return vectors[:, ::-1], values[::-1]


def normals_from_depth(depth: Floats, camera: Mapping[str, float], sigma: float = 0.01) -> Floats:
    """Derive surface normals that face the camera; x is right, y down and z forward.

    Parameters
    ----------
    depth : (H, W) array
        NaN where missing.
    camera : mapping
        ``fx``, ``fy``, ``cx`` and ``cy``, in pixels of `depth`.
    sigma : float
        Smoothing, as a share of the width. Raise it for coarsely quantised depth.

    Returns
    -------
    (H, W, 3) array
        NaN where `depth` is missing.
    """
    # Inverse depth is linear over a plane, so smoothing leaves planes exact.
    inverse = 1 / depth
    down, across = np.gradient(inverse)
    v, u = np.indices(depth.shape, np.float32)
    z = inverse - (u - camera["cx"]) * across - (v - camera["cy"]) * down
    planes = -np.dstack([camera["fx"] * across, camera["fy"] * down, z]).astype(np.float32)
    planes[~np.isfinite(planes).all(2)] = 0
    smooth = cv2.GaussianBlur(planes, (0, 0), sigma * depth.shape[1])
    length = np.linalg.norm(smooth, axis=2, keepdims=True)
    known = (length > 0) & np.isfinite(depth)[..., None]
    return (smooth / np.where(known, length, np.nan)).astype(np.float32)
