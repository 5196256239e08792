"""Finding and following the frequencies of tones."""

import numpy as np

from streamreg.core.types import Floats


def with_harmonics(fundamentals: Floats, harmonics: int) -> Floats:
    """Each frequency, followed by its multiples."""
    return np.outer(fundamentals, np.arange(1, harmonics + 1)).ravel()


def fewest_samples(followed: int) -> int:
    """What a refit needs: each followed tone has three unknowns, and the noise must show too."""
    return 8 + 3 * followed
