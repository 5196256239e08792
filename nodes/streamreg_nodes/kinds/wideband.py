"""`wideband`: the waveform from one direction, as a stream of samples."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from streamreg.arrays.wideband import WidebandBeamformer
from streamreg.core.estimates import Estimates
from streamreg.core.estimator import Form
from streamreg_nodes.kinds._estimator import with_settings
from streamreg_nodes.kinds._wideband import ArrayNode, PositionKeys
from streamreg_nodes.wire.messages import Block, Stream


class Wideband(ArrayNode[WidebandBeamformer]):
    estimator_class = WidebandBeamformer
    settings_class = with_settings(PositionKeys, WidebandBeamformer)

    def describe(self, samples: Stream, form: Form) -> Stream:
        return replace(samples, channels=[], details={"real": True}, units=samples.units[:1])

    def step(self, port: str, block: Block) -> Iterator[Block]:
        if block.arrays:
            yield from _unbroken(self.estimator.update(block.arrays["samples"], block.start))
        if block.last:
            yield from _unbroken(self.estimator.tail())


def _unbroken(rows: Estimates) -> Iterator[Block]:
    """A block of samples for each run of consecutive rows."""
    for run in np.split(np.arange(len(rows)), np.flatnonzero(np.diff(rows.index) > 1) + 1):
        if len(run):
            waveform = rows.arrays()["amplitudes"][run]
            yield Block(int(rows.index[run[-1]]) + 1, {"samples": waveform})


KIND = Wideband
