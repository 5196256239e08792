"""How well each wave fits a window of frames, frequency bin by frequency bin.

The frames are (frames, bins, sensors), and the waves' steering vectors (bins, waves, sensors).
"""

from contextlib import suppress
from typing import NamedTuple

import numpy as np
from scipy.signal import lfilter

from streamreg.arrays.beams import Beams
from streamreg.arrays.design import BeamDesign, SingularError
from streamreg.arrays.settings import BeamformerSettings
from streamreg.arrays.training import Training
from streamreg.core.types import Array, Floats
from streamreg.linalg.spectrum import squared

_FLOOR = 1e-12  # of a bin's peak: an exact null has no logarithm
_DEAD = 1e-6  # of the median sensor's power
_FADING = 0.7  # of a bin's recent energy, from frame to frame
_LOADING = 1e-4  # of a bin's largest eigenvalue
_BLUR = 1e-3  # of a steering vector's power: a closer fit to a subspace counts for no more
_GAP_POWER = 6


class Scan(NamedTuple):
    spectrum: Floats
    """(waves,): in dB, over all the bins."""
    votes: Floats
    """(bins in use, waves): from 0 to 1, which is that bin's best wave."""
    loadings: Floats
    """(bins,): NaN for a bin that is not in use."""
    dead: bool
    """Whether a sensor was left out."""


def by_rule(frames: Array, steering: Array, loading: float | str) -> Scan | None:
    """The product of the bins' Capon spectra, each loaded for the wave that is loudest in it."""
    powers = []
    loadings = np.full(len(steering), np.nan)
    dead = False
    for k, waves in enumerate(steering):
        training = Training.of(frames[:, k])
        if (svd := training.svd) and svd.S[0] > 0:
            with suppress(SingularError):
                loudest = waves[(squared(waves @ svd.U.conj()) @ (svd.S / svd.S[0]) ** 2).argmax()]
                beams = Beams(BeamDesign(BeamformerSettings(loudest, loading=loading)), training)
                power = beams.spectrum_along(waves)
                powers.append(power + _FLOOR * power.max())
                loadings[k] = beams.loading
                dead |= bool(len(beams.dead_sensors))
    if not powers:
        return None
    return Scan(10 * np.log10(powers).mean(axis=0), _to_peak(np.array(powers)), loadings, dead)


def by_votes(frames: Array, steering: Array, several: bool) -> Scan | None:
    """Each bin has one vote, however loud it is, which it spreads by its squared Capon spectrum.

    Scaling each bin to its peak follows Salvati, Drioli and Foresti (2014). A source much weaker
    than another has little of that vote. So to find `several`, a bin whose eigenvalues have a clear
    gap also votes by MUSIC (Schmidt, 1986) on the eigenvectors above the gap.
    """
    if not (scale := np.abs(frames).max(initial=0)):
        return None
    frames = frames / scale
    powers = squared(frames)
    by_sensor = powers.sum(axis=(0, 1))
    live = by_sensor > _DEAD * np.median(by_sensor)
    used = np.asarray(powers[..., live].any(axis=(0, 2)))
    if not (live.all() and used.all()):
        frames = frames[:, used][..., live]
        steering = steering[used][..., live]
    energy = squared(frames).sum(axis=-1)
    weights = _onset_weights(energy)
    columns = (frames * np.sqrt(weights)[..., None]).transpose(1, 2, 0)
    rising, vectors = np.linalg.eigh(columns @ columns.conj().mT)
    eigen = np.maximum(rising[:, ::-1] / rising[:, -1:], 1e-15)
    # (bins, eigenvectors, waves): how each wave's power is shared among the eigenvectors.
    shares = squared(vectors[..., ::-1].conj().mT @ steering.mT) / frames.shape[-1]
    votes = _to_peak(1 / ((1 / (eigen + _LOADING))[:, None] @ shares)[:, 0]) ** 2
    outside = 1 + _BLUR - shares[:, 0]
    for rank in range(2, min(eigen.shape[1], len(frames) // 2 + 1) if several else 0):
        outside -= shares[:, rank - 1]
        gap = 1 - eigen[:, rank] / eigen[:, rank - 1]
        votes = np.maximum(votes, gap[:, None] ** _GAP_POWER * _to_peak(1 / outside) ** 2)
    loadings = np.full(len(used), np.nan)
    loadings[used] = _LOADING * rising[:, -1] / weights.sum(axis=0) * scale * scale
    return Scan(10 * np.log10(votes.mean(axis=0)), votes, loadings, not live.all())


def coherence(frames: Array, steering: Array) -> Floats:
    """(waves,): the share of a bin's power that lies along each, from 0 to 1, on average."""
    rows = frames.transpose(1, 0, 2)
    rows = rows / np.abs(rows).max(axis=(1, 2), keepdims=True)
    along = squared(rows @ steering.conj().mT).sum(axis=1)
    return np.asarray((along / squared(rows).sum(axis=(1, 2))[:, None]).mean(0) / rows.shape[-1])


def _onset_weights(energy: Floats) -> Floats:
    """Favour frames that are louder than those just before, whose sound has no echoes yet.

    Hearing does the same (the precedence effect). Loudness itself counts only by its root.
    """
    energy = np.maximum(energy, 1e-200)
    recent = lfilter([0, 1 - _FADING], [1, -_FADING], energy, axis=0, zi=energy[:1])[0]
    return np.asarray((energy / (energy + recent)) ** 4 / np.sqrt(energy))


def _to_peak(spectra: Floats) -> Floats:
    return np.asarray(spectra / np.maximum(spectra.max(axis=1, keepdims=True), 1e-300))
