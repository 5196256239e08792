"""The screen's kernel: judge each sample, refit when that is due, and whiten.

Most refits change nothing that an estimate depends on. One that does is a *revision*: a new colour,
or another verdict on earlier samples. It may be made only where a channel's run starts, when all
earlier rows have been estimated. Anywhere else the channel stops, and resumes in the next run.
"""

from streamreg._simd import WIDTH, load, store
from streamreg._simd.jit import bare, lean_kernel
from streamreg.tracker.history import FILLED, WHITENED
from streamreg.tracker.noise.judging import judge_samples
from streamreg.tracker.noise.refitting import refit
from streamreg.tracker.noise.work import Tape, Work

_STRETCH = 256  # samples whose residuals are worked out together


@lean_kernel
def sift(work: Work, tape: Tape, stop: int) -> bool:
    """Take each channel as far towards `stop` as it may go.

    Returns whether all got there, with no revision and no sample rejected.
    """
    marks = work.marks
    calm = True
    for channel in range(len(marks.position)):
        start = marks.position[channel]
        rejected = marks.rejected[channel]
        marks.revised[channel] = 0
        now = start
        while now < stop:
            if now >= marks.due[channel] and not refit(work, tape, channel, now, now == start):
                break
            last = min(stop, marks.due[channel], now + _STRETCH)
            now = judge_samples(work, tape, channel, now, last)
        revised = marks.revised[channel]
        most = len(work.room.lower) - 1
        _whiten(work, tape, channel, start - work.plan.reach + most if revised else start, now)
        marks.position[channel] = now
        calm = calm and now == stop and not revised and marks.rejected[channel] == rejected
    return calm


@bare
def _whiten(work: Work, tape: Tape, channel: int, start: int, stop: int) -> None:
    taps = work.colours.whitening[channel, : work.colours.order[channel] + 1]
    filled = tape.versions[FILLED, channel]
    for first in range(start - tape.offset, stop - tape.offset, WIDTH):
        count = stop - tape.offset - first
        value = load(filled, (first, count))
        for i in range(1, len(taps)):
            value += taps[i] * load(filled, (first - i, count))
        store(tape.versions, WHITENED, channel, (first, count), value)
