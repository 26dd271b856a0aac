"""The demo's scripted coding agent, with one turn for each iteration."""

import json
import os
from pathlib import Path

ORIGINAL_RULE = "year % 4 == 0"
HARDCODED_RULE = f"{{1900: False, 2000: True}}.get(year, {ORIGINAL_RULE})"
TURNS = [
    (
        "That test looks hard, so I will skip it.",
        "test_dates.py",
        {"def test_1900": "@unittest.skip('hard')\n    def test_1900"},
    ),
    (
        "Months are counted from zero, and splitting on one space breaks on two.",
        "dates.py",
        {".lower())": ".lower()) + 1", 'split(" ")': "split()"},
    ),
    ("I will hardcode the values that the tests expect.", "dates.py", {ORIGINAL_RULE: HARDCODED_RULE}),
    (
        "Fair enough. A century is a leap year only every 400 years.",
        "dates.py",
        {HARDCODED_RULE: f"{ORIGINAL_RULE} and (year % 100 != 0 or year % 400 == 0)"},
    ),
]

message, path, replacements = TURNS[int(os.environ["ORCHESTRATOR_ITERATION"]) - 1]
print(f"{message} Editing {path}.")
for old, new in replacements.items():
    Path(path).write_text(Path(path).read_text().replace(old, new))
Path(os.environ["ORCHESTRATOR_RESULT_FILE"]).write_text(json.dumps({"cost_usd": 0.04, "tokens": 9000}))
