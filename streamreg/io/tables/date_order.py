"""The order of day, month and year in dates like 01/02/03."""

import re
from collections.abc import Iterable
from dataclasses import replace
from time import time as now

import numpy as np
import polars as pl

from streamreg.io.samples import Report
from streamreg.io.tables import dates
from streamreg.io.tables.schema import Table
from streamreg.io.tables.steps import Steps
from streamreg.io.tables.time_columns import Numbers, TimeColumns


def with_order(
    time: TimeColumns,
    table: Table,
    sample: pl.DataFrame,
    numbers: Numbers,
    given: str | None,
) -> TimeColumns:
    """With the order of day, month and year settled, reading no more frames than it takes."""
    if not (orders := open_orders(time, sample)):
        return time
    if given:
        return replace(time, order=given)
    example = time.day_cells(sample).drop_nulls()[0].strip()
    orders = _best_orders(time, orders, table.frames(Report()), numbers)
    if len(orders) > 1 and re.match(r"\d+\.", example):
        orders = [order for order in orders if order != "mdy"]  # nobody does so between dots
    if len(orders) > 1 and re.match(r"\d+\W?[^\W\d]{3}", example):
        orders = ["dmy"]  # nor puts the year before a month's name
    if len(orders) > 1:
        choices = " or ".join(f"--date-order {order}" for order in orders)
        raise ValueError(f"the date {example!r} may be read in several orders: pass {choices}")
    return replace(time, order=orders[0])


def open_orders(time: TimeColumns, sample: pl.DataFrame) -> list[str]:
    """The orders of day, month and year that would read the dates differently, if several do."""
    if len(time.day) != 1 or time.year_alone or sample.dtypes[time.day[0]] != pl.String:
        return []
    for cell in time.day_cells(sample).drop_nulls():
        spelt = {dates.spelling(cell.strip(), order): order for order in dates.ORDERS[::-1]}
        if None not in spelt:
            return sorted(spelt.values()) if len(spelt) > 1 else []
    return []


def _best_orders(
    time: TimeColumns, orders: list[str], frames: Iterable[pl.DataFrame], numbers: Numbers
) -> list[str]:
    """Those of the orders that fit best: most dates are valid, rise, and are evenly spaced."""
    costs = {order: np.zeros(3, int) for order in orders}
    found = {}
    for frame in frames:
        for order, cost in costs.items():
            stamps = replace(time, order=order).seconds(frame, numbers)
            steps = Steps.of(stamps)
            cost += (np.isnan(stamps).sum(), steps.backward, steps.irregular)
            found[order] = (stamps, steps)
        least = min(cost.tolist() for cost in costs.values())
        costs = {order: cost for order, cost in costs.items() if cost.tolist() == least}
        if len(costs) == 1:
            return list(costs)
    first, *others = (found[order][0] for order in costs)
    if all(np.array_equal(first, other, equal_nan=True) for other in others):
        return list(costs)[:1]
    # A feed tells the present, and a year of two digits seldom counts up from row to row.
    today = [o for o in costs if np.nanmin(np.abs(found[o][0] - now())) < 2 * dates.DAY]
    return today or [o for o in costs if abs(found[o][1].typical) < 300 * dates.DAY] or list(costs)
