"""Of the facts that a successor needs, the share in the briefing: python tools/briefing_recall.py FILE...

A file is a session, a record to a line: `USER: ...`, `AGENT: ...`, `RUN: ...` and then `OUT: ...` or `FAIL 1: ...`,
and so on. A line without a tag continues its record. `WORK: 9` and `FILLER: 9` stand for that many routine calls or
turns, which are made up here. `NEED kind: one || another` labels a fact, which counts if every phrase is found whole.
"""

import random
import re
import sys
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from zcode_toolkit.handoff.brief import DEFAULT_BUDGET, briefing
from zcode_toolkit.model.conversation import SUMMARY, ZCODE, Call, Conversation, Message, Step

RECORD = re.compile(
    r"^(TITLE|USER|AGENT|RUN|OUT|FAIL|EDIT|WRITE|WORK|FILLER|TODO|COMPACT|QUOTA|NEED)(?: (\w+))?: ?", re.M
)
STATUS = {"x": "completed", ">": "in_progress", " ": "pending"}
THINGS = "parser loader cache router client worker session config queue logger report form table token index store"
PARTS = "timeout retry limit offset header payload label status cursor handler default wrapper counter prefix flag"
ROUTINE = [
    ("ok go on", "I went through the {thing} module and tidied its {part} handling. Nothing else needed a change."),
    ("继续", "{thing} 里的 {part} 已经整理好了，相关测试都通过。"),
    ("what does {name} do?", "It reads the {part} from the {thing}, checks it, and hands it to its one caller."),
    ("rename {name} to something clearer", "It is now read_{name}, in {number} places. The tests pass."),
    ("add a docstring to {name} while you are there", "Added, with a line on what the {part} means."),
    ("where is the {part} of the {thing} set?", "In {thing}.py, at line {number}. It has a default."),
    ("{name} 这个函数是干什么的", "它从 {thing} 读取 {part}，校验之后返回给调用方。"),
    ("there's a typo in the comment above {name}", "Fixed. I saw no others in that file."),
    ("anything odd here?\n{log}", "No. These are the {thing}'s usual start-up lines, and each request succeeded."),
    ("```\n{log}\n```\nis the {part} normal?", "Yes, {number} ms is in the usual range for the {thing}."),
]


class Builder:
    def __init__(self, name):
        self.session = Conversation(ZCODE, name, cwd="/project", address=[name])
        self.chance = random.Random(name)

    def add(self, entry_class, **fields):
        ref = len(self.session.entries) + 1
        self.session.entries.append(entry_class(str(ref), ref, ref, **fields))

    def prompt(self, text):
        self.add(Message, content=[text], opens_turn=True)

    def call(self, name, arguments, output="ok"):
        ref = len(self.session.entries) + 1
        self.add(Step, blocks=[Call(str(ref), name, arguments, result=[output], answered=True, ref=ref)])

    def words(self):
        thing, part = self.chance.choice(THINGS.split()), self.chance.choice(PARTS.split())
        lines = [
            f"10:{second:02}:07 {self.chance.choice(THINGS.split())} GET /{part}/{self.chance.randrange(999)} 200"
            for second in range(self.chance.randint(5, 50))
        ]
        number = self.chance.randint(2, 400)
        return {"thing": thing, "part": part, "name": f"{thing}_{part}", "number": number, "log": "\n".join(lines)}

    def work(self, count):
        for _ in range(count):
            words = self.words()
            if self.chance.random() < 0.3:
                self.add(Step, blocks=["Let me look at how the {thing} uses its {part}.".format(**words)])
            if self.chance.random() < 0.6:
                self.call("Read", {"file_path": "src/{thing}.py".format(**words)}, words["log"])
            else:
                self.call("Bash", {"command": "grep -rn {name} src".format(**words)}, words["log"])

    def filler(self, count):
        for _ in range(count):
            words = self.words()
            prompt, reply = self.chance.choice(ROUTINE)
            self.prompt(prompt.format(**words))
            self.work(self.chance.randint(1, 6))
            if self.chance.random() < 0.3:
                self.call("Edit", {"file_path": "src/{thing}.py".format(**words)})
            self.add(Step, blocks=[reply.format(**words)])

    def take(self, tag, detail, text):
        last = self.session.entries[-1] if self.session.entries else None
        if tag == "TITLE":
            self.session.title = text
        elif tag == "USER":
            self.prompt(text)
        elif tag == "AGENT":
            self.add(Step, blocks=[text])
        elif tag == "RUN":
            self.call("Bash", {"command": text})
        elif tag in ("OUT", "FAIL"):
            last.calls[0].result = [f"Exit code {detail}\n{text}" if detail else text]
            last.calls[0].failed = bool(detail)
        elif tag in ("EDIT", "WRITE"):
            self.call(tag.title(), {"file_path": text})
        elif tag == "TODO":
            todos = [{"content": item[4:], "status": STATUS[item[1]]} for item in text.split(" | ")]
            self.call("TodoWrite", {"todos": todos})
        elif tag == "COMPACT":
            self.add(Message, kind=SUMMARY, content=[text])
        elif tag == "QUOTA":
            last.failure = text
            self.session.turn_open = True
        else:
            {"WORK": self.work, "FILLER": self.filler}[tag](int(text))


def load(path):
    """The session, and its facts as (kind, phrases)."""
    builder = Builder(Path(path).stem)
    needs = []
    _, *pieces = RECORD.split(Path(path).read_text("utf-8"))
    for tag, detail, text in zip(pieces[::3], pieces[1::3], pieces[2::3]):
        if tag == "NEED":
            needs.append((detail, text.strip().split(" || ")))
        else:
            builder.take(tag, detail, text.strip())
    return builder.session, needs


def measure(paths, budget=DEFAULT_BUDGET):
    """The count of facts of each kind, and those that are missing."""
    labelled, missing = Counter(), []
    for path in paths:
        session, needs = load(path)
        text = " ".join(briefing(session, budget).replace("\n> ", " ").split())
        labelled.update(kind for kind, _ in needs)
        missing += [(kind, phrases) for kind, phrases in needs if not all(phrase in text for phrase in phrases)]
    return labelled, missing


if __name__ == "__main__":
    counts, lost = measure(sys.argv[1:])
    for name, count in counts.most_common():
        print(f"{name:<12}{count - sum(kind == name for kind, _ in lost)} of {count}")
    total = sum(counts.values())
    print(f"{'all':<12}{total - len(lost)} of {total} ({1 - len(lost) / total:.1%})")
