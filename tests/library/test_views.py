"""The numbers behind each picture, and the hooks on `Fit` and `Estimates`."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import streamreg
from streamreg import SinusoidTracker, WindowRidge, ridge
from streamreg.steering import line, space_time
from streamreg.views.arrays import pattern_view
from streamreg.views.report import write_report
from streamreg.views.results import result_views
from streamreg.views.track import Clock, track_of
from streamreg.views.view import POINTS, Series, View


def views_of(estimates, *arguments, **keywords):
    return {v.key: v for v in result_views(track_of(estimates.arrays(), *arguments, **keywords))}


@given(st.integers(1, 20_000), st.integers(0, 99))
def test_thinning_keeps_the_extremes_and_the_ends(count, seed):
    y = np.random.default_rng(seed).standard_cauchy(count)
    y[1:-1:7] = np.nan
    thin = Series("", np.arange(count), y).thinned()
    assert len(thin.x) <= POINTS
    assert {0, count - 1, np.nanargmin(y), np.nanargmax(y)} <= set(thin.x)
    np.testing.assert_array_equal(thin.y, y[thin.x])


def test_a_forecast_is_drawn_at_the_time_that_it_is_for(rng):
    def truth(time):
        return 3 * np.cos(2 * np.pi * 7 * time + 1)

    y = truth(np.arange(2000) / 100) + 0.01 * rng.standard_normal(2000)
    estimates = SinusoidTracker([7], sample_rate=100, horizon=[2, 9]).update(y)
    views = views_of(estimates, y, [2, 9], [7], time_unit="s")
    forecast = views["forecast"].series[1]
    assert (views["forecast"].x_label, forecast.x[-1]) == ("Time (s)", pytest.approx(20.08))
    np.testing.assert_allclose(forecast.y, truth(forecast.x), atol=0.01)
    np.testing.assert_allclose(forecast.spread, 0.0196, rtol=0.2)
    held, model = (np.nanmedian(series.y) for series in views["error"].series)
    assert model == pytest.approx(0.01, rel=0.1)
    assert held == pytest.approx(3 * 2**0.5 * np.sin(np.pi * 7 * 0.09), rel=0.02)
    assert views["latest amplitudes"].series[0].y == pytest.approx([3], abs=0.01)
    assert views["latest phases"].series[0].y == pytest.approx([np.degrees(1)], abs=0.2)


@pytest.mark.parametrize(("hop", "style"), [(1, "line"), (2, "dots"), (50, "points")])
def test_only_consecutive_forecasts_are_joined(rng, hop, style):
    y = np.cos(0.2 * np.pi * np.arange(2000)) + 0.1 * rng.standard_normal(2000)
    signal, forecast = views_of(SinusoidTracker([0.1], hop=hop).update(y), y, 1)["forecast"].series
    assert (signal.style, forecast.style) == ("line", style)


def test_bars_on_magnitude_and_phase_cover_the_truth_at_their_rate(rng):
    noise = rng.standard_normal((64, 400, 2)) @ [1, 1j]
    y = 2j * np.exp(2j * np.pi * 0.1 * np.arange(64))[:, None] + noise
    estimates = SinusoidTracker([0.1], window=64, penalty=0, hop=64).update(y)
    hits = []
    for channel in range(400):
        views = views_of(estimates, channel=channel)
        bars = (views[key].series[0] for key in ("latest amplitudes", "latest phases"))
        hits.append(
            [abs(b.y[0] - true) < b.spread[0] for b, true in zip(bars, (2, 90), strict=True)]
        )
    np.testing.assert_allclose(np.mean(hits, axis=0), 0.95, atol=0.03)


def test_patterns_peak_where_the_weights_point():
    (gain,) = pattern_view(line(12, 20, 0.4) / 12, spacing=0.4).series
    assert (gain.x[gain.y.argmax()], gain.y.max()) == pytest.approx((20, 0), abs=1e-9)
    image = pattern_view(space_time(4, 8, -30, 0.25) / 32, spacing=0.5, pulses=8).image
    row, column = np.unravel_index(image.values.argmax(), image.values.shape)
    assert (image.x[column], image.y[row]) == pytest.approx((-30, 0.25))


def test_units_suit_the_span():
    clock = Clock("s", "2010-01-01T00:00:00Z")
    assert clock.time(np.array([3e7])) == (86400, "Time since 2010-01-01 00:00:00 (days)")
    assert clock.frequency(np.array([1 / 44714]))[1] == "cycles/day"
    assert Clock().frequency(np.array([0.1])) == (1, "cycles/sample")


@pytest.mark.parametrize("penalty", ["gcv", 0])
@pytest.mark.parametrize("rule", ["ml", "loo"])
def test_a_fit_keeps_the_curves_of_each_target(rng, penalty, rule):
    A = rng.standard_normal((40, 6)) * np.logspace(-1, 1, 6)
    y = A @ rng.standard_normal((6, 2)) + rng.standard_normal((40, 2))
    for options in ({}, {"intercept": True, "standardize": True}):
        curve = ridge(A, y, penalty, **options).curve(rule, target=1)
        expected = streamreg.penalty_curve(A, y[:, 1], rule, **options)
        np.testing.assert_allclose(curve.values, expected.values, rtol=1e-8)
        assert curve.chosen == pytest.approx(expected.chosen, rel=1e-6)


def test_a_fit_draws_and_describes_itself(rng):
    A = rng.standard_normal((40, 30))
    fit = ridge(A, A[:, 0] + rng.standard_normal(40), "loo")
    titles = [axes.get_title("left") for axes in fit.plot().axes]
    assert titles == ["Criterion: loo", "Criterion: ml", "Criterion: gcv"]
    assert fit.plot("loo").axes[0].lines[1].get_xdata() == pytest.approx([fit.penalty])
    assert f"{fit.penalty:.5g} (by loo)" in repr(fit)
    assert len(repr(fit)) < 400


def test_estimates_draw_tabulate_and_describe_themselves(rng):
    y = rng.standard_normal((300, 2, 2)) @ [1, 1j]
    estimates = SinusoidTracker([0.1, 0.2, 0.3], window=32, hop=10).update(y)
    frame = estimates.to_frame()
    assert frame["channel"].to_list() == ["1", "2"] * 30
    np.testing.assert_array_equal(frame["magnitude_0.3"][1::2], abs(estimates.amplitudes[:, 1, 2]))
    assert estimates[:0].to_frame().columns == frame.columns
    assert repr(estimates).startswith("Estimates: 30 rows × 2 channels from index 9")
    assert repr(estimates[:0]).startswith("Estimates: no rows")
    picture = estimates.plot(y, horizon=1, channel=1)
    assert all(axes.get_xlabel() and axes.get_ylabel() for axes in picture.axes)
    assert picture._repr_png_().startswith(b"\x89PNG")
    for bad, message in [
        ({"y": y}, "horizon is needed"),
        ({"y": y[:, 0], "horizon": 1}, "y has shape"),
        ({"frequencies": [0.1]}, "frequencies has 1 entries"),
        ({"channel": 2}, "channel"),
    ]:
        with pytest.raises(ValueError, match=message):
            estimates.plot(**bad)
    with pytest.raises(ValueError, match="nothing to draw"):
        estimates[:0].plot()


@pytest.mark.parametrize("y", [np.zeros(50), np.r_[np.ones(5), np.full(45, np.nan)], np.ones(1)])
def test_degenerate_results_still_draw(y):
    estimates = WindowRidge(window=8).update(np.ones((len(y), 2)), y)
    assert estimates.plot(y, horizon=0)._repr_png_()


def test_a_report_shows_names_as_text(tmp_path):
    name = r"<b>$\nonsense$</b>"
    view = View("x", name, "x", "y", [Series(name, np.arange(2), np.ones(2))], x_names=[name])
    write_report(tmp_path / "report.html", name, {name: [view]}, 1)
    assert "<b>" not in (page := (tmp_path / "report.html").read_text())
    assert "&lt;b&gt;" in page
