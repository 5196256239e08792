"""Moving values between packs, whose lanes are windows, and arrays by channel or by row."""

from typing import NamedTuple

import numpy as np

from streamreg._simd import LANES, WIDTH, Pack, get, load, packed, prefetch, some, store, where
from streamreg._simd.jit import bare
from streamreg.core.types import Array, Ints

# The rows of a pack's plan. After its lanes, each has a flag.
PLACES = 0
"""Each lane's place in the results, or −1; and whether those follow one another."""
ENDS = 1
"""The flag says whether all lanes have a place."""
CHANNELS = 2
"""The flag says whether all lanes have the same one."""


class Lanes(NamedTuple):
    """They run over `channels`, and within each over `ends`."""

    channels: Ints
    ends: Ints
    rows: Ints
    """Each end's row in the results, or −1 if it has none."""


def new_plan() -> Ints:
    return np.empty((3, WIDTH + 1), np.int64)


@bare
def locate(lanes: Lanes, at: tuple[int, int], among: tuple[int, int], plan: Ints) -> bool:
    """Fill in a pack's plan. Returns whether any lane has a place.

    `among` is the place of channel 0 in a row of the results, and the length of that row.
    """
    first, all_channels = among
    rows = lanes.rows
    slot, row = divmod(at[0], len(rows))
    if at[1] == WIDTH and row + WIDTH <= len(rows):
        return _locate_in_channel(lanes, lanes.channels[slot], row, among, plan)
    first_slot = slot
    wanted = False
    in_order = rows[row] >= 0
    for lane in range(WIDTH):
        place = rows[row] * all_channels + first + lanes.channels[slot] if lane < at[1] else -1
        plan[PLACES, lane] = max(place, -1)
        plan[ENDS, lane] = lanes.ends[row]
        plan[CHANNELS, lane] = lanes.channels[slot]
        wanted = wanted | (place >= 0)
        in_order = in_order & (place == plan[PLACES, 0] + lane)
        if lane + 1 < at[1]:
            row += 1
            if row == len(rows):
                slot += 1
                row = 0
    plan[PLACES, WIDTH] = in_order
    plan[ENDS, WIDTH] = False
    plan[CHANNELS, WIDTH] = slot == first_slot
    return wanted


@bare
def _locate_in_channel(
    lanes: Lanes, channel: int, row: int, among: tuple[int, int], plan: Ints
) -> bool:
    """`locate`, for a full pack from `row` on, in one channel."""
    rows = load(lanes.rows, row)
    places = where(rows >= 0, rows * among[1] + (among[0] + channel), -1.0)
    store(plan, PLACES, 0, places)
    store(plan, CHANNELS, 0, channel)
    for lane in range(WIDTH):
        plan[ENDS, lane] = lanes.ends[np.uint64(row + lane)]
    plan[PLACES, WIDTH] = places[0] >= 0 and not some(abs(places - get(LANES) - places[0]) > 0)
    plan[ENDS, WIDTH] = not some(places < 0)
    plan[CHANNELS, WIDTH] = True
    return bool(some(places >= 0))


@bare
def by_channel(values: Array, plan: Ints, spare: Array) -> Pack:
    """The value of each lane's channel. `spare` is a row of the values' type."""
    if plan[CHANNELS, WIDTH]:
        return packed(values[plan[CHANNELS, 0]])
    for lane in range(WIDTH):
        spare[lane] = values[plan[CHANNELS, lane]]
    return load(spare, 0)


@bare
def scatter(source: Array, plan: Ints, out: Array) -> None:
    """Copy the rows of `source`, lane by lane, to each lane's place."""
    count = len(source)
    if plan[PLACES, WIDTH]:
        # Results go to fresh memory, which a store would have to wait for.
        prefetch(out, (plan[PLACES, 0] + 2 * WIDTH) * count, WIDTH * count)
    if count == 1 and plan[PLACES, WIDTH]:
        store(out, plan[PLACES, 0], load(source, 0, 0))
        return
    for lane in range(0, WIDTH if plan[ENDS, WIDTH] else 0, 4):
        # Four lanes at a time share the loop's own cost.
        first = plan[PLACES, lane] * count
        second = plan[PLACES, lane + 1] * count
        third = plan[PLACES, lane + 2] * count
        fourth = plan[PLACES, lane + 3] * count
        for k in range(count):
            values = source[np.uint64(k)]
            out[np.uint64(first + k)] = values[np.uint64(lane)]
            out[np.uint64(second + k)] = values[np.uint64(lane + 1)]
            out[np.uint64(third + k)] = values[np.uint64(lane + 2)]
            out[np.uint64(fourth + k)] = values[np.uint64(lane + 3)]
    for lane in range(0 if plan[ENDS, WIDTH] else WIDTH):
        place = plan[PLACES, lane] * count
        for k in range(count if place >= 0 else 0):
            out[np.uint64(place + k)] = source[np.uint64(k), lane]


@bare
def scatter_pack(value: Pack, spare: Array, plan: Ints, out: Array) -> None:
    """`spare` has a row of the output's type."""
    store(spare, 0, 0, value)
    scatter(spare[:1], plan, out)
