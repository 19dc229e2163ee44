"""How far opserve's outputs are from ONNX Runtime's."""

from __future__ import annotations

import numpy as np

from .runtimes import Arrays

TOLERANCE = 1e-4  # Of the largest output.
FRAME, HOP = 1024, 256  # Of a spectrogram, in samples.
MOST_MOVED_MASKS = 2
SILENCE = 1e-2  # Added to each magnitude.


class Failure(Exception):
    """Why a model has no error to report."""


def check_types(got: Arrays, want: Arrays) -> None:
    if got.keys() != want.keys():
        raise Failure(f"got the outputs {list(got)}, want {list(want)}")
    for name, y in want.items():
        ours, theirs = (f"{x.dtype}{list(x.shape)}" for x in (got[name], y))
        if ours != theirs:
            raise Failure(f"{name}: got {ours}, want {theirs}")


def relative_error(got: np.ndarray, want: np.ndarray) -> float:
    """The largest difference over the largest finite element. All others must be the same."""
    inexact = np.isfinite(want) & (want.dtype.kind == "f")
    if not np.array_equal(got[~inexact], want[~inexact], equal_nan=True):
        return float("inf")
    ours, theirs = (x[inexact].astype(np.float64) for x in (got, want))
    difference = np.abs(ours - theirs).max(initial=0)
    if difference == 0:
        return 0
    largest = np.abs(theirs).max()
    return float(difference / largest) if largest > 0 and np.isfinite(difference) else np.inf


def worst_error(got: Arrays, want: Arrays) -> float:
    """Each output is measured against its own largest element."""
    check_types(got, want)
    return max(relative_error(got[name], y) for name, y in want.items())


def spectral_distance(got: np.ndarray, want: np.ndarray) -> float:
    """The mean difference of two sounds' spectrograms, in decibels. It ignores phase."""

    def spectrogram(sound: np.ndarray) -> np.ndarray:
        frames = np.lib.stride_tricks.sliding_window_view(sound.ravel(), FRAME)[::HOP]
        return 20 * np.log10(np.abs(np.fft.rfft(frames * np.hanning(FRAME))) + SILENCE)

    return float(np.abs(spectrogram(got) - spectrogram(want)).mean())


def mask_edges(boxes: np.ndarray) -> np.ndarray:
    """torchvision pads a mask of 28 by 1, and pastes it at whole pixels, so rounding moves it."""
    low, high = boxes[:, :2], boxes[:, 2:]
    centre, half = (high + low) / 2, (high - low) / 2 * (30 / 28)
    return np.hstack([centre - half, centre + half]).astype(np.int64)


def detection_error(got: Arrays, want: Arrays) -> float:
    """Boxes are matched by label and place, since rounding may swap two of nearly equal score."""

    def matched(found: Arrays) -> Arrays:
        order = np.lexsort((found["boxes"].sum(1), found["labels"]))
        return {name: x[order] for name, x in found.items()}

    check_types(got, want)
    if (np.diff(got["scores"]) > 0).any():
        raise Failure("the boxes are not in order of score")
    ours, theirs = matched(got), matched(want)
    if (ours["labels"] != theirs["labels"]).any():
        raise Failure("the labels differ")
    if "masks" in want:
        moved = (mask_edges(ours["boxes"]) != mask_edges(theirs["boxes"])).any(1)
        if moved.sum() > MOST_MOVED_MASKS:
            raise Failure(f"{moved.sum()} masks cover other pixels")
        ours["masks"], theirs["masks"] = ours["masks"][~moved], theirs["masks"][~moved]
    return worst_error(ours, theirs)
