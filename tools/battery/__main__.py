"""Score the defaults on random scenes, and show the worst: for work on an estimator."""

import argparse
from importlib import import_module

from battery import Summary, scenes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("subject", help="tones, mains, regression, arrays or series")
    parser.add_argument("families", nargs="*", help="by default, all")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--count", type=int, default=12, help="scenes in a family")
    parser.add_argument("--longest", type=int, default=1000, help="window")
    options = parser.parse_args()
    subject = import_module(f"battery.{options.subject}")
    for family in options.families or subject.FAMILIES:
        drawn = scenes(subject, family, options.count, options.seed, options.longest)
        scores = [subject.score(scene) for scene in drawn]
        summarise = getattr(subject, "Summary", Summary).of
        summary = summarise(scores)
        figures = (f"{k} {v:.3g}" for k, v in summary._asdict().items() if v is not None)
        print(f"{family}: {'met' if summary.met else 'MISSED'}; {', '.join(figures)}")
        for score in () if summary.met else scores:
            if not summarise([score]).met:
                print("   ", score)


main()
