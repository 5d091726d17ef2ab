"""A set's inputs, checked and laid out as models take them: rows, texts, images or series."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from simfl.errors import InputError, some_of
from simfl.scenario.data import Data

_IMAGE_CHANNELS = (1, 2, 3, 4)
_FEW_CHANNELS = 16
_LEAST_LEVELS = 100  # Of float32, between a channel's least and greatest value.


def as_inputs(name: str, values: Any, data: Data) -> NDArray[Any]:
    inputs = np.asarray(values)
    if inputs.ndim == 1 and inputs.dtype.kind in "OU" and all(isinstance(each, str) for each in inputs):
        if data.kind:
            raise InputError(f"{name} holds text, and no {data.kind}. Leave data.kind out.")
        return inputs.astype(object)
    if inputs.ndim < 2 or inputs.size == 0 or inputs.dtype.kind not in "biuf":
        raise InputError(f"{name} must hold a row of numbers for each sample; its shape is {inputs.shape}.")
    if inputs.dtype.kind == "f" and not np.isfinite(inputs).all():
        raise InputError(f"{name} holds NaN or infinite values. Fill them in, or leave those samples out.")
    if data.kind == "series":
        inputs = _as_series(name, inputs, data)
    elif inputs.ndim == 3:
        inputs = inputs[:, None]
    elif inputs.ndim == 4 and inputs.shape[3] in _IMAGE_CHANNELS and inputs.shape[3] < inputs.shape[1]:
        inputs = inputs.transpose(0, 3, 1, 2)
    if data.kind == "images" and inputs.ndim != 4:
        raise InputError(f"images have three or four axes, and the shape of {name} is {inputs.shape}. Reshape it.")
    return np.require(inputs, np.uint8 if inputs.dtype == np.uint8 else np.float32, ["C", "W"])


def _as_series(name: str, inputs: NDArray[Any], data: Data) -> NDArray[Any]:
    if inputs.ndim > 3:
        raise InputError(
            f"series are samples x channels x time, and the shape of {name} is {inputs.shape}. Reshape it."
        )
    if inputs.ndim == 2:
        return inputs[:, None]
    return inputs.transpose(0, 2, 1) if data.channels == "last" else inputs


def doubts_about_inputs(given: NDArray[Any], data: Data) -> tuple[str, ...]:
    """Warnings on the training inputs as they were given, once `as_inputs` has passed them."""
    if data.window:  # A table's windows were laid out and scaled here.
        return ()
    if data.kind == "series":
        series = _as_series("x_train", given, data)
        return _like_swapped_axes(series, data) + _coarse_channels(series)
    if data.kind or given.ndim != 3:
        return ()
    short, long = sorted(given.shape[1:])
    if long < max(_FEW_CHANNELS, (4 if short <= _FEW_CHANNELS else 8) * short):
        return ()
    order = ", and data.channels to last" if given.shape[2] == short else ""
    return (
        f"Each sample is {given.shape[1]} x {given.shape[2]}, and is taken as a grey image, with one scale for all its "
        f"values. If it is a time series, set data.kind to series{order}. "
        "If it is an image, set data.kind to images, which ends this warning.",
    )


def _like_swapped_axes(series: NDArray[Any], data: Data) -> tuple[str, ...]:
    _, channels, steps = series.shape
    if data.channels or channels <= 2 * steps:
        return ()
    return (
        f"Each series is taken as {channels:,} channels of {steps:,} steps. If it is the other way round, set "
        "data.channels to last. If not, set data.channels to first, which ends this warning.",
    )


def _coarse_channels(series: NDArray[Any]) -> tuple[str, ...]:
    least, most = series.min(axis=(0, 2)).astype(np.float64), series.max(axis=(0, 2)).astype(np.float64)
    levels = (most - least) / np.spacing(np.maximum(abs(least), abs(most)).astype(np.float32))
    coarse = [f"channel {n} (near {least[n]:.7g})" for n in np.flatnonzero((levels > 0) & (levels < _LEAST_LEVELS))]
    if not coarse:
        return ()
    return (
        f"Series are held as 32-bit numbers, which lose much of a small change on a large offset: {some_of(coarse)}. "
        "Subtract the offset from such a channel.",
    )
