"""Rules that shrink the covariance Ŝ to `(1 − ρ) Ŝ + ρ μ I`: a loading of ρ μ / (1 − ρ).

They are those of Ledoit and Wolf (2004), and of Chen, Wiesel, Eldar and Hero (2010).
"""

from streamreg.arrays.loading.minimise import gamma_grid
from streamreg.arrays.loading.sample import Sample
from streamreg.core.status import Status
from streamreg.linalg.spectrum import squared


def shrinkage(sample: Sample, rule: str) -> tuple[float, int]:
    """The γ and status of "ledoit_wolf" or "oas"."""
    sensors = sample.dimensions
    count = sample.count
    trace = float(sample.eigen.sum())
    square = float(sample.eigen @ sample.eigen)
    distance = square - trace**2 / sensors
    if rule == "ledoit_wolf":
        energies = sample.eigen @ squared(sample.right)
        error = float(energies @ energies) - square / count
    else:
        # Real Gaussian data have one more fourth-moment term than circular complex data.
        extra = sample.real - (1 + sample.real) / sensors
        error = (trace**2 + extra * square) / (count + extra) if sensors > 1 else trace
    lowest, highest = gamma_grid(sample.eigen)[[0, -1]]
    gamma = trace / sensors * error / (distance - error) if error < distance else highest
    if gamma >= highest:
        return highest, Status.AT_UPPER
    return (gamma, Status.OK) if gamma > lowest else (lowest, Status.AT_LOWER)
