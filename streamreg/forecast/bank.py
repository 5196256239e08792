"""Which models a forecast combines. A dearer one is refitted less often."""

from functools import partial

from streamreg.forecast.autoregression import predictor_filters
from streamreg.forecast.experts import Recipe
from streamreg.forecast.spectral import grid_filters, tone_filters

_PREDICTORS = ((64, 12, 8), (128, 16, 16), (256, 32, 64))  # window, order, stride
_HIGHEST_ORDER = 48
_SHORTEST_GRID = 128
# A predictor follows a wandering level best if left to it, until that costs too many digits.
_OVERWHELMING = 1e5


def recipes(window: int, real: bool) -> list[Recipe]:
    """The models for a longest window."""
    # Strides are powers of two, so that a stream from index 2**40 is refitted like one from 0.
    whole = 1 << (window.bit_length() - 1)

    def predictor(length: int, order: int, stride: int, dominance: float) -> Recipe:
        return Recipe(partial(predictor_filters, order=order), length, order, stride, dominance)

    models = [predictor(*sizes, _OVERWHELMING) for sizes in _PREDICTORS if sizes[0] <= window]
    order = min(window // 4, _HIGHEST_ORDER)
    models.append(predictor(window, order, max(whole // 4, 8), 0 if real else _OVERWHELMING))

    # In complex data a weak mean is one more tone, and taking it out would disturb the others.
    spectral = partial(Recipe, dominance=0 if real else 1)
    grid = partial(grid_filters, real=real)
    models.append(spectral(grid, window, window, whole // 2))
    models.append(spectral(partial(tone_filters, real=real), window, window, whole))
    if window >= 4 * _SHORTEST_GRID:
        models.append(spectral(grid, window // 4, window // 4, whole // 4))
    else:
        # A short window resolves few paths; a prior that stays broad suits a crowd of them.
        models.append(spectral(partial(grid, updates=1), window, window, whole // 2))
    return models
