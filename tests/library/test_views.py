"""The numbers behind each picture, and the hooks on `Fit` and `Estimates`."""

from itertools import combinations, pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import streamreg
from streamreg import Estimates, SinusoidTracker, Status, WindowRidge, ridge
from streamreg.core.columns import Layout
from streamreg.steering import line, space_time
from streamreg.views.arrays import pattern_view
from streamreg.views.clock import TimeScale
from streamreg.views.drawing import figure, svg
from streamreg.views.envelope import part
from streamreg.views.estimates import estimate_views
from streamreg.views.figures import Figures, measured
from streamreg.views.flags import plain_flags
from streamreg.views.noise import noise_spectrum
from streamreg.views.report import write_report
from streamreg.views.results import RunHistory, Section, section_of
from streamreg.views.view import GAPS, POINTS, Axis, Series, View


def views_of(estimates, *arguments, **keywords):
    return {view.key: view.framed() for view in estimate_views(estimates, *arguments, **keywords)}


@given(st.integers(1, 20_000), st.integers(0, 99))
def test_thinning_keeps_the_extremes_and_the_ends(count, seed):
    y = np.random.default_rng(seed).standard_cauchy(count)
    y[1:-1:7] = np.nan
    thin = Series("", np.arange(count), y).thinned()
    assert len(thin.x) <= POINTS + 3 * GAPS
    assert {0, count - 1, np.nanargmin(y), np.nanargmax(y)} <= set(thin.x)
    np.testing.assert_array_equal(thin.y, y[thin.x])


def test_a_forecast_is_drawn_at_the_time_that_it_is_for(rng):
    def truth(time):
        return 3 * np.cos(2 * np.pi * 7 * time + 1)

    y = truth(np.arange(2000) / 100) + 0.01 * rng.standard_normal(2000)
    estimates = SinusoidTracker([7], sample_rate=100, horizon=[2, 9]).update(y)
    views = views_of(estimates, y, time_unit="s")
    forecast = views["forecast"].series[1]
    assert (views["forecast"].x.label, forecast.x[-1]) == ("Time (s)", pytest.approx(20.08))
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


@pytest.mark.parametrize(
    ("start", "zone", "span", "label", "texts"),
    [
        ("2003-01-01T05:00:00Z", None, 2.4e7, "Date, 2003 (UTC)", "Mar 2003,May 2003"),
        ("2003-09-25T00:00:00", None, 4e5, "Date, 2003", "25 Sep,26 Sep"),
        ("1659-01-01T00:00:00", None, 1e10, "Date, 1665 to 1969", "1700,1800"),
        ("2024-01-01T00:00:00Z", "+05:30", 9e3, "Time from 1 Jan 2024 (+05:30)", "05:30,06:00"),
        ("2024-01-01T12:00:00", None, 0.01, "Time from 1 Jan 2024", "12:00:00.000,12:00:00.002"),
        # Summer time ends, and two o'clock comes twice.
        ("2024-10-27T00:00:00Z", "Europe/Berlin", 2e4, "Time from 27 Oct 2024", "02:00,02:00,03"),
        (None, None, 3e7, "Time (days)", "0,100,200"),
    ],
)
def test_time_is_told_by_the_calendar_or_in_a_unit_that_suits(start, zone, span, label, texts):
    shown, ticks = TimeScale("s", 0, start, zone).ticks(0, span)
    assert shown.startswith(label)
    assert ",".join(text for _, text in ticks).startswith(texts)


@given(st.floats(-6, 10), st.floats(0, 1e9), st.sampled_from([None, "2020-02-28T23:00:00Z"]))
def test_any_span_has_a_few_ticks_inside_it(power, low, start):
    high = low + max(10**power, 1e-13 * low)
    _, ticks = TimeScale("s", 0, start, "America/Halifax").ticks(low, high)
    assert 1 <= len(ticks) <= 7
    assert all(low - 1e-6 <= place <= high + 1e-6 for place, _ in ticks)


def test_tones_and_figures_read_as_people_write_them():
    assert [TimeScale("s").tone(f) for f in (1 / 44714.16, 50, 2e4)] == [
        "12.4206 h",
        "50 Hz",
        "20 kHz",
    ]
    assert [TimeScale("s").duration(t) for t in (0.002, 90, 600)] == ["2 ms", "90 s", "10 min"]
    assert TimeScale().tone(0.1) == "0.1 cycles/sample"
    assert measured(0.67012, 0.0281) == "0.670 ± 0.028"
    assert measured(1.23456e-11, 3.1e-14) == "1.2346e-11 ± 3.1e-14"
    assert measured(2.5, np.inf) == "2.5"


def test_every_flag_has_plain_words_and_only_trouble_alarms():
    for of_array in (False, True):
        flags = {flag: plain_flags(flag, of_array)[0] for flag in Status}
        assert len({flag.words for flag in flags.values()}) == len(Status)
        assert flags[Status.EMPTY].trouble
        assert not any(flags[flag].trouble for flag in (Status.MISSING, Status.FORWARD))
    assert not any(flag.trouble for flag in plain_flags(Status.FILLING | Status.NO_SOLUTION, False))


def drawn_across(series, low, high):
    """Whether a line has a point in that range, or a stroke over it."""
    known = np.isfinite(series.y)
    strokes = known[:-1] & known[1:] & (series.x[:-1] < high) & (series.x[1:] > low)
    return strokes.any() or (known & (series.x > low) & (series.x < high)).any()


@pytest.mark.parametrize("skipped", [False, True])
@pytest.mark.parametrize("with_signal", [False, True])
def test_an_outage_is_a_break_in_every_line_and_never_a_zero(rng, skipped, with_signal):
    y = 2 * np.cos(0.2 * np.pi * np.arange(5000)) + 0.1 * rng.standard_normal(5000)
    y[2000:2300] = np.nan
    tracker = SinusoidTracker([0.1], window=64)
    parts = [tracker.update(y[:2000]), tracker.update(y[2300:], 2300)] if skipped else []
    estimates = Estimates.concatenate(parts or [tracker.update(y)])
    views = views_of(estimates, y if with_signal else None)
    for key in ["amplitudes", "penalty", *(["error", "signal"] if with_signal else [])]:
        for series in views[key].series:
            assert not drawn_across(series, 2070, 2295), key
    assert np.nanmin(views["amplitudes"].series[0].y) > 0


def test_with_uneven_times_a_forecast_stands_at_its_prediction_time(rng):
    times = np.cumsum(rng.uniform(0.005, 0.015, 600))
    times[300:] += 4
    y = np.cos(2 * np.pi * 3 * times)
    estimates = SinusoidTracker([3], sample_rate=100, horizon=99, window=64).update(y, times=times)
    views = views_of(estimates, y)
    forecast = views["forecast"].series[1]
    assert forecast.x[-1] == estimates.to_frame()["prediction_time"][-1] == times[-1] + 0.99
    assert not drawn_across(views["signal"].series[0], times[299] + 0.01, times[300] - 0.01)
    assert np.nanmedian(views["error"].series[1].y) < 0.02


def made_up(rng, count):
    """Results of one tone with a spike, an outage and a rejected sample; and their samples."""
    index = np.delete(np.arange(count), np.s_[count // 2 : count // 2 + count // 50])
    signal = np.cos(0.3 * index) + 0.1 * rng.standard_normal(len(index))
    rows = {"index": index, "time": index / 10, "status": np.zeros(len(index), int)}
    rows["amplitudes"] = (1 + 0.01j * rng.standard_normal(len(index)))[:, None]
    rows |= {"prediction": np.cos(0.3 * (index + 3)), "residual": signal - np.cos(0.3 * index)}
    rows["amplitudes"][count // 3] = 7
    rows["status"][-100] = Status.OUTLIER
    rows["residual"][-100] = signal[-100] = -999
    return rows, signal


def gathered(rows, signal, size):
    run = RunHistory(Layout(10, frequencies=[3 / 2 / np.pi], horizons=[3]), [0], "even", True)
    for start in range(0, len(signal), size):
        piece = part(rows, slice(start, start + size))
        run.add_samples(piece["index"], piece["time"], signal[start : start + size, None])
        run.add_rows(piece)
    return run.histories[0].track()


def test_a_long_run_is_drawn_whole_from_a_few_rows_however_it_is_cut(rng):
    rows, signal = made_up(rng, 400_000)
    tracks = [gathered(rows, signal, size) for size in (777, 100_000)]
    assert max(len(tracks[0].whole), len(tracks[0].signal)) <= 2050
    first, second = map(section_of, tracks)
    assert first.figures == second.figures
    for ours, theirs in zip(first.views, second.views, strict=True):
        for one, other in zip(ours.series, theirs.series, strict=True):
            np.testing.assert_allclose(one.y, other.y, rtol=1e-9)
    (drawn,) = next(view for view in first.views if view.key == "amplitudes").framed().series
    assert (drawn.x[0], drawn.x[-1], np.nanmax(drawn.y)) == (0, rows["time"][-1], 7)
    assert not drawn_across(drawn, 20_001, 20_799)


def test_with_a_hop_the_mark_is_on_the_sample_and_not_on_the_row_that_tells_of_it(rng):
    y = np.cos(0.3 * np.arange(600)) + 0.1 * rng.standard_normal(600)
    y[503] = 40
    index = np.arange(9, 600, 10)
    status = np.where(index == 509, Status.OUTLIER, 0)
    estimates = Estimates(index, index * 1.0, status, prediction=np.cos(0.3 * (index + 1)))
    assert views_of(estimates, y)["signal"].series[1].x.tolist() == [503]


def test_a_rejected_sample_is_marked_and_sets_no_scale(rng):
    rows, signal = made_up(rng, 3000)
    views = {view.key: view.framed() for view in section_of(gathered(rows, signal, 500)).views}
    for key in ("forecast", "signal", "residual"):
        (marks,) = [series for series in views[key].series if series.name == "rejected, lower"]
        assert marks.x.tolist() == [rows["time"][-100]]
        assert min(np.nanmin(series.y) for series in views[key].series) > -2
    errors = views["error"].series[1]
    assert np.nanmax(errors.y[errors.x > 100]) < 0.2


def test_a_zoom_shows_every_point_in_its_range(rng):
    y = rng.standard_normal(10_000)
    view = View("x", "", Axis(clock=TimeScale()), Axis(), [Series("", np.arange(10_000), y)])
    np.testing.assert_array_equal(view.framed((500, 700)).series[0].y, y[499:701])


@pytest.mark.parametrize("real", [True, False])
def test_the_noise_spectrum_is_welchs_without_the_tones(rng, real):
    from scipy.signal import lfilter, welch

    white = rng.standard_normal(8192) + (0 if real else 1j * rng.standard_normal(8192))
    noise = lfilter([1], [1, -0.8], white)
    tone = 50 * np.exp(2j * np.pi * 0.2013 * np.arange(8192))
    level = noise_spectrum(noise + (tone.real if real else tone), np.array([0.2013]), 256)
    expected = welch(noise, nperseg=256, scaling="spectrum", return_onesided=False)[1] ** 0.5
    ratio = level / expected / (2 if real else 1)
    np.testing.assert_allclose(ratio[np.r_[5:48, 56:128]], 1, rtol=0.02)
    assert 0.8 < ratio[52] < 1.25
    assert np.isnan(noise_spectrum(noise, np.linspace(0.1, 0.12, 20), 256)[28])


@pytest.mark.parametrize(("real", "follow"), [(True, False), (True, True), (False, False)])
def test_the_residual_is_the_signal_less_its_tones(rng, real, follow):
    rest = 3 + 0.05 * rng.standard_normal(2000)
    tone = 2 * np.exp(2j * np.pi * (7 * np.arange(2000) / 100 + 0.1))
    y = rest + (tone.real if real else tone)
    tracker = SinusoidTracker([7] if real else [7, 0], sample_rate=100, follow=follow)
    (drawn,) = {v.key: v for v in estimate_views(tracker.update(y), y)}["residual"].series
    np.testing.assert_allclose(drawn.y[-500:], (rest if real else rest - 3)[-500:], atol=0.05)


def test_a_sensor_that_has_died_is_seen_to_stop(rng):
    y = np.cos(0.2 * np.pi * np.arange(1000)) + 0.1 * rng.standard_normal(1000)
    y[800:] = np.nan
    estimates = SinusoidTracker([0.1], window=400).update(y)
    run = RunHistory(estimates.layout, [0], "even", True)
    run.add_samples(estimates.index, estimates.time, y[:, None])
    run.add_rows(estimates.arrays())
    section = section_of(run.histories[0].track())
    overview = section.figures[1]
    assert [overview.rows[k] for k in overview.alarms] == [["No samples since", "sample 799"]]
    assert next(view for view in section.views if view.key == "signal").x.range[1] > 999


def test_phases_near_half_a_turn_are_not_cut_and_those_of_no_tone_are_left_out(rng):
    index = np.arange(100)
    values = np.c_[-1 + 0.01j * rng.standard_normal(100), np.full(100, -0.01j)]
    fields = {"amplitudes": values, "amplitude_std": np.full((100, 2), 0.1)}
    views = views_of(Estimates(index, index * 1.0, 0 * index, **fields), frequencies=[0.1, 0.2])
    steady, absent = views["phases"].series
    np.testing.assert_allclose(steady.y, 180, atol=3)
    assert np.isnan(absent.y).all()
    bars = [(each.y[-1], each.spread[-1]) for each in views["latest phases"].series]
    assert bars == [(-90, 180), (270, 180)]


def test_several_horizons_make_a_curve(rng):
    y = np.cos(0.2 * np.pi * np.arange(500)) + 0.01 * rng.standard_normal(500)
    estimates = SinusoidTracker([0.1], horizon=[3, 1, 2, 4]).update(y)
    curve = views_of(estimates, y)["curve"].series[-1]
    assert curve.x.tolist() == [500, 501, 502, 503]
    np.testing.assert_allclose(curve.y, np.cos(0.2 * np.pi * curve.x), atol=0.02)


def test_channels_show_the_components_that_they_share(rng):
    index = np.arange(400)
    mixed = np.cos(np.outer(index, [0.2, 0.7])) @ rng.standard_normal((2, 12))
    y = (mixed + 1e-3 * rng.standard_normal((400, 12))) * np.logspace(0, 6, 12)
    fields = dict.fromkeys(("prediction", "running_error", "hold_error"), np.abs(y))
    estimates = Estimates(index, index * 1.0, np.zeros((400, 12), int), **fields)
    shares = views_of(estimates, y)["shares"].series[0].y
    expected = np.linalg.eigvalsh(np.corrcoef(y[-256:].T))[::-1] / 12
    np.testing.assert_allclose(shares, 100 * expected, rtol=1e-6)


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


def listing(names):
    series = [Series(name, np.arange(len(names)), np.ones(len(names))) for name in names[:2]]
    return View("x", names[0], Axis(), Axis(names[0]), series, names=names)


def test_a_report_shows_names_as_text(tmp_path):
    name = r"<b>$\nonsense$</b>"
    section = Section(name, [Figures(name, [[name]], [name])], [listing([name])])
    for suffix in (".png", ".html"):
        write_report(tmp_path / f"report{suffix}", name, [section], [name])
    assert "<b>" not in (page := (tmp_path / "report.html").read_text())
    assert "&lt;b&gt;" in page


def test_on_a_sheet_of_many_views_each_keeps_to_its_own_place():
    image = pattern_view(space_time(4, 8, -30, 0.25) / 32, spacing=0.5, pulses=8)
    picture = figure([listing(["a", "b"]), image, listing(list("abcdefghijklmnop"))] * 4)
    boxes = [axes.get_tightbbox() for axes in picture.axes]
    assert not any(one.overlaps(other) for one, other in combinations(boxes, 2))
    assert all(picture.bbox.count_contains(box.corners()) == 4 for box in boxes)


def test_many_long_and_chinese_names_are_all_drawn_with_room_for_the_plot():
    """A missing glyph or a collapsed layout would warn, which fails a test."""
    names = ["温度传感器", *(f"{k:02} is a regressor with a very long name" for k in range(29))]
    picture = figure([listing(names)])
    picture._repr_png_()
    (axes,) = picture.axes
    labels = axes.get_yticklabels()
    assert [label.get_text().replace("\n", " ") for label in labels[1:]] == names[1:]
    assert labels[0].get_text() in ("温度传感器", "WenDuChuanGanQi")
    boxes = [label.get_window_extent() for label in labels]
    assert not any(box.overlaps(below) for box, below in pairwise(boxes))
    assert axes.get_position().width > 0.5
    assert "温度传感器".encode() in svg(listing(names))
