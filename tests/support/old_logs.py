"""A v4 log rewritten as an older release would have stored it."""

import copy

from world import rows_of


def _streamed(data):
    """Rows of chunks, without their seqs. DSH upgrades a log only if they add up to the reply."""
    place = {"turn": data["turn"], "step": data["step"]}
    for index, block in enumerate(data["message"]["content"]):
        if block["type"] == "text":
            texts = [block["text"][:1], block["text"][1:2], block["text"][2:]]
            yield {"type": "text-chunks", "data": {**place, "index": index, "dt": [0, 0], "texts": texts}}
        else:
            chunk = {"type": "block-end", "index": index, "block": copy.deepcopy(block)}
            yield {"type": "assistant/chunk", "data": {**place, "chunk": chunk}}
    if "usage" in data:
        yield {"type": "assistant/chunk", "data": {**place, "chunk": {"type": "usage", "usage": data["usage"]}}}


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
            first = due
            for row in _streamed(data):
                packed = row["type"] == "text-chunks"
                out.append({**row, **({"seq0": due, "time0": 1} if packed else {"seq": due, "time": 1})})
                due += len(row["data"]["texts"]) if packed else 1
            event["sourceEventSeqs"] = [[first, due - 1]] if due > first else []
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
