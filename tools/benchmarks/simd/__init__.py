"""What the SIMD packs gain over plain numba."""

from benchmarks import Row, rounded


def gain_row(work: str, with_packs: float, plain: float) -> Row:
    """From the seconds that an item takes each way."""
    return {
        "Work, for each sample, row or problem": work,
        "With packs": f"{rounded(with_packs * 1e9)} ns",
        "Plain numba": f"{rounded(plain * 1e9)} ns",
        "Gain": f"{plain / with_packs:.1f}×",
    }
