"""`sinusoids`: amplitudes and forecasts from a `SinusoidTracker`."""

from streamreg.tracker.estimator import SinusoidTracker
from streamreg_nodes.kinds._estimator import with_settings
from streamreg_nodes.kinds._monitors import MonitoredSettings, Predictor


class Sinusoids(Predictor[MonitoredSettings, SinusoidTracker]):
    estimator_class = SinusoidTracker
    settings_class = with_settings(MonitoredSettings, SinusoidTracker)
    by_channel = True
    takes_times = True


KIND = Sinusoids
