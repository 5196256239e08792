"""`bearing`: where wideband waves come from."""

from dataclasses import replace

from streamreg.arrays.bearing import BearingTracker
from streamreg.core.estimator import Form
from streamreg_nodes.kinds._estimator import with_settings
from streamreg_nodes.kinds._wideband import ArrayNode, PositionKeys
from streamreg_nodes.wire.messages import Stream


class Bearing(ArrayNode[BearingTracker]):
    estimator_class = BearingTracker
    settings_class = with_settings(PositionKeys, BearingTracker)

    def describe(self, samples: Stream, form: Form) -> Stream:
        sources = list(self.estimator.layout(form).channels)
        return replace(super().describe(samples, form), channels=sources)


KIND = Bearing
