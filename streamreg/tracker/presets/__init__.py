"""Presets choose the tracker's settings for one job, and word its results as that field does."""

from typing import TYPE_CHECKING, Any

from streamreg.core.columns import Layout
from streamreg.core.estimator import Form
from streamreg.tracker.settings import TrackerSettings

if TYPE_CHECKING:
    from streamreg.tracker.shapes import Shape
    from streamreg.tracker.stream import FixedEngine


class Preset:
    """This one changes nothing."""

    name = ""
    """The setting that asks for it."""

    def __init__(self, tracker: TrackerSettings) -> None:
        """Fills in the tracker's settings."""
        self.tracker = tracker
        held = vars(tracker)
        unset = {
            each.name
            for each in tracker.declared()
            if type(held[each.name]) is type(each.default) and held[each.name] == each.default
        }
        chosen = self.fixed()
        for name in chosen:
            if name not in unset:
                raise ValueError(f"{self.name} decides {name}: leave {name} out")
        chosen |= {name: value for name, value in self.defaults().items() if name in unset}
        self.replaced = {name: held[name] for name in chosen}
        """What the tracker was given for the settings that were filled in."""
        held.update(chosen)

    def fixed(self) -> dict[str, Any]:
        """The settings that it decides, and a user may not."""
        return {}

    def defaults(self) -> dict[str, Any]:
        """The settings that it decides, unless a user has."""
        return {"hop": 1}

    def meet(self, step: float, dates: int) -> None:
        """Before any sample is taken: the usual seconds between so many first dates."""
        if self.tracker.sample_rate == 1 and not 0.9 < step < 1.1:
            self.tracker.sample_rate = 1 / step

    def check(self, form: Form) -> None:
        """Refuse a stream that does not suit it."""

    def shapes(self) -> "list[Shape]":
        """What it adds to the model."""
        return []

    def layout(self, layout: Layout) -> Layout:
        return layout

    def engine(self, fitting: "FixedEngine", form: Form) -> Any:
        """The engine that gives its results."""
        return fitting


class Wrapper:
    """An engine that is the fitting one in all that a subclass does not define."""

    def __init__(self, fitting: "FixedEngine") -> None:
        self._fitting = fitting

    def __getattr__(self, name: str) -> Any:
        return getattr(self._fitting, name)
