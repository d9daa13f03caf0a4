"""Logs recorded by the real DSH, then damaged: our verdict must be the harness's, and a repaired log must resume."""

import base64
import json
import os
import random
import shutil
from pathlib import Path

from harness import VISION, Refused, TurnFailed, needs_harness, resume_twice, running
from mutations import MUTATIONS
from scripted_model import text, thinking, tool_use
from world import rows_of

from zcode_toolkit.samples.zcode import png

pytestmark = needs_harness
SEED = int(os.environ.get("MUTATION_SEED", "1"))
# These mutations themselves take something out of the history, which no repair can bring back.
CHANGES_HISTORY = ("result_is_", "half_a_pair", "unanswered_call", "call_that_never_started", "plugin_source")


def record(world):
    """Four turns with parallel calls, a prune, a compaction and an image."""
    Path(world.cwd, "big.txt").write_text("".join(f"line {number} of a long file\n" for number in range(900)))
    Path(world.cwd, "small.txt").write_text("small\n")
    count = iter(range(999))

    def script(request):
        newest = json.dumps(request["messages"][-1])
        if "compaction engine" in newest:
            return [text("A short summary.")]
        if "tool_result" in newest:
            return [text("An answer. " * (1 if "small" in newest[:400] and len(newest) < 900 else 2000))]
        name = "small.txt" if "question 4" in newest else "big.txt"
        calls = [("read", {"file_path": name}), ("glob", {"pattern": "*.txt"})]
        return [thinking("Let me see."), *(tool_use(f"call_{next(count)}", *call) for call in calls)]

    pressure = {"id": "compaction-basic", "config": {"thresholdRatio": 0.011, "retainTokens": 200}}
    with running(world.root, world.cwd, script, VISION, patches=[pressure]) as (harness, _):
        session = harness.start_session("session-recorded")
        for number in (1, 2, 3):
            assert session.run(f"question {number}").finish_reason == "completed"
    with running(world.root, world.cwd, script, VISION) as (harness, _):
        image = {"type": "image", "mimeType": "image/png", "data": base64.b64encode(png(16, 16, 9)).decode()}
        assert harness.resume_session("session-recorded").run([text("question 4"), image]).finish_reason == "completed"
    path = world.log("session-recorded")
    rows = rows_of(path)
    assert {"compaction/prune", "compaction/summary"} <= {row["type"] for row in rows}
    shutil.rmtree(path.parent)
    return rows


def test_our_verdict_is_the_harnesss_and_repaired_logs_resume_whole(world):
    recorded = json.dumps(record(world))
    assert len(MUTATIONS) >= 90
    paths = {}
    for name, (mutate, _, _) in MUTATIONS.items():
        rows = json.loads(recorded.replace("session-recorded", name))
        data = mutate(rows, random.Random(f"{SEED} {name}"))
        paths[name] = world.write_log(rows, data)
    findings = json.loads(world.run("dsh", "scan", "--json").out)["findings"]
    judged, wrong = resume_twice(world.root, list(MUTATIONS)), {}
    for name, (_, code, repair) in MUTATIONS.items():
        mine = [one for one in findings if one["session"] == name and one["effect"] != "note"]
        ours = min((one["effect"] for one in mine), default="opens")
        real = judged[name]
        theirs = "turn-fails" if isinstance(real, TurnFailed) else "refuses" if isinstance(real, Refused) else "opens"
        if ours != theirs or [(one["code"], one["repair"]) for one in mine[:1]] != [(code, repair)] * bool(code):
            wrong[name] = ours, [(one["code"], one["repair"]) for one in mine], theirs, str(real)[:300]
    assert wrong == {}

    mendable = [name for name, (_, _, repair) in MUTATIONS.items() if repair != "no"]
    for name, (_, code, repair) in MUTATIONS.items():
        before = paths[name].read_bytes()
        result = world.run("dsh", "repair", paths[name], "--commit", *[repair] * repair.startswith("--"))
        if name in mendable:
            assert result.code == 0 and [path.read_bytes() for path in paths[name].parent.glob("*.bak")] == [before], (
                name
            )
        elif code:
            assert paths[name].read_bytes() == before, name
    whole = judged["untouched"]
    for name, sent in resume_twice(world.root, mendable).items():
        assert isinstance(sent, list), (name, sent)
        if name.startswith(CHANGES_HISTORY):
            assert [item for item in sent if item[0] != "result"] == [item for item in whole if item[0] != "result"], (
                name
            )
            assert len(sent) == len(whole), name
        else:
            assert sent == whole, name
