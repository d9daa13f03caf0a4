"""Measures how many model-labelled constraints `handoff` finds: python tools/constraint_recall.py FILE.jsonl"""

import json
import sys
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from zcode_toolkit.handoff.constraints import constraints  # noqa: E402


def measure(path):
    """A constraint counts as found if one reported sentence holds all of it."""
    counts = Counter()
    for row in map(json.loads, Path(path).read_text("utf-8").splitlines()):
        reported = list(constraints(row["prompt"]))
        for group in (row["lang"], "all"):
            counts[group, "labelled"] += len(row["constraints"])
            counts[group, "found"] += sum(any(rule in line for line in reported) for rule in row["constraints"])
            counts[group, "reported"] += len(reported)
            counts[group, "right"] += sum(any(rule in line for rule in row["constraints"]) for line in reported)
    return counts


if __name__ == "__main__":
    result = measure(sys.argv[1])
    for name in ("en", "zh", "all"):
        found, labelled, right, reported = (result[name, key] for key in ("found", "labelled", "right", "reported"))
        print(f"{name:<4}recall {found}/{labelled} = {found / labelled:.0%}", end="   ")
        print(f"precision {right}/{reported} = {right / reported:.0%}")
