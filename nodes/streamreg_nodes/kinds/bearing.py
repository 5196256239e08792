"""`bearing`: where wideband waves come from."""

from streamreg.arrays.bearing import BearingTracker
from streamreg_nodes.kinds._estimator import with_settings
from streamreg_nodes.kinds._wideband import ArrayNode, PositionKeys


class Bearing(ArrayNode[BearingTracker]):
    estimator_class = BearingTracker
    settings_class = with_settings(PositionKeys, BearingTracker)


KIND = Bearing
