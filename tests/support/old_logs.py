"""A v4 log rewritten as an older release would have stored it."""

import copy

from world import rows_of


def downgrade(rows, version):
    header, out, seqs = {**rows[0], "version": version}, [], {}
    if version < 2:
        del header["isSeeded"]
    due = 0
    for event in copy.deepcopy(rows[1:]):
        kind, data = event["type"], event["data"]
        if kind == "system/message" and version < 3:
            continue
        if kind == "assistant/message" and version < 2:
            del data["stream"]
            place = {"turn": data["turn"], "step": data["step"], "index": 0}
            out.append(
                {
                    "type": "text-chunks",
                    "seq0": due,
                    "time0": 1,
                    "data": {**place, "dt": [0, 0], "texts": ["a", "b", "c"]},
                }
            )
            event["sourceEventSeqs"] = [[due, due + 2]]
            due += 3
        elif "sourceEventSeqs" in event:
            event["sourceEventSeqs"] = [seqs[seq] for seq in event["sourceEventSeqs"]]
        seqs[event["seq"]] = event["seq"] = due
        due += 1
        if kind == "tool/result":
            message = data["message"]
            wrapper = {"type": "tool-result", **{key: message.pop(key) for key in ("toolCallId", "content", "isError")}}
            message.update(role="user", content=[wrapper])
        elif kind == "system/message":
            data["message"]["source"] = {"kind": "plugin", "plugin": "@deepseek-ai/dsh-system-prompt"}
        elif kind == "user/message" and data["source"]["kind"] != "user":
            names = {"compact-checkpoint": "compact", "runtime-context": "@deepseek-ai/dsh-system-prompt"}
            data["source"].update(kind="plugin", plugin=names[data["source"]["kind"]])
        elif kind == "compaction/summary":
            data["shadowedSeqs"] = [seqs[seq] for seq in data["shadowedSeqs"]]
            data["shadowedRange"] = {key: seqs[seq] for key, seq in data["shadowedRange"].items()}
        if isinstance(operation := event.get("surfaceOp"), dict) and version < 3:
            event["surfaceOp"] = {
                "op": "replace",
                "start": seqs[operation["startSeq"]],
                "end": seqs[operation["endSeq"]],
            }
        out.append(event)
    return [header, *out]


def sample(world, name, version):
    """Stores a compacted session in an old format, and returns its rows."""
    with world.script(name) as script:
        script.prompt("first")
        script.prompt("context", kind="runtime-context")
        script.reply("one")
        kept = script.prompt("second")
        script.reply(("bash", {"description": "List", "command": "ls"}, "a.py"))
        script.compact("Summary.", kept)
        script.reply("two")
    path = world.log(name)
    rows = downgrade(rows_of(path), version)
    path.unlink()
    world.write_log(rows)
    return rows


SAMPLE_REPLAY = [
    ["user", "Summary."],
    ["user", "second"],
    ["call", "Bash", {"description": "List", "command": "ls"}],
    ["result", "a.py", False],
    ["assistant", "two"],
]
