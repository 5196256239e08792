"""`sinusoids`: amplitudes and forecasts from a `SinusoidTracker`."""

from dataclasses import replace

from streamreg.core.estimator import Form
from streamreg.tracker.estimator import SinusoidTracker
from streamreg_nodes.kinds._estimator import with_settings
from streamreg_nodes.kinds._monitors import MonitoredSettings, Predictor
from streamreg_nodes.wire.messages import Stream


class Sinusoids(Predictor[MonitoredSettings, SinusoidTracker]):
    estimator_class = SinusoidTracker
    settings_class = with_settings(MonitoredSettings, SinusoidTracker)
    by_channel = True
    takes_times = True

    def describe(self, samples: Stream, form: Form) -> Stream:
        # The stream's form is known before its first sample, and so is the default window.
        self.estimator.window = self.estimator.window_for(form)
        output = super().describe(samples, form)
        return replace(output, details={**output.details, "window": self.estimator.window})


KIND = Sinusoids
