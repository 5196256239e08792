import re
import subprocess
import sys

from conftest import ROOT


def test_the_study_draws_the_documented_pictures_and_favours_ml(tmp_path):
    command = [
        sys.executable,
        ROOT / "tools" / "rule_study.py",
        "--trials",
        "100",
        "--images",
        tmp_path,
    ]
    report = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    shown = re.findall(r"images/(rules-\S+\.png)", (ROOT / "docs" / "rules.md").read_text())
    assert sorted(shown) == sorted(path.name for path in tmp_path.iterdir())
    best, ml, gcv = (
        float(re.search(rf"\| {row} \| (\S+)", report)[1]) for row in ("λ = 0.1", "`ml`", "`gcv`")
    )
    assert ml < 1.1 * best < gcv
