"""`forecast`: forecasts, intervals and running errors from a `Forecaster`."""

from streamreg.forecast.estimator import Forecaster
from streamreg_nodes.kinds._estimator import with_settings
from streamreg_nodes.kinds._monitors import MonitoredSettings, Predictor


class Forecast(Predictor[MonitoredSettings, Forecaster]):
    estimator_class = Forecaster
    settings_class = with_settings(MonitoredSettings, Forecaster)
    by_channel = True


KIND = Forecast
