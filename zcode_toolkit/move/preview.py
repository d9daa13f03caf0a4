"""What `--out-dir` receives: a readable transcript and, for DSH, the logs in the layout of its export zip."""

from __future__ import annotations

import mimetypes
from collections.abc import Iterator, Sequence
from pathlib import Path

from dsh_format import first_records, log_name
from dsh_import import Write
from zcode_map import translate
from zcode_toolkit.base.errors import ToolError
from zcode_toolkit.base.files import long_path, publish, shown
from zcode_toolkit.base.jsonio import dumps
from zcode_toolkit.base.text import local_time, printable
from zcode_toolkit.dsh.store import Store, Stored, attachment_digest
from zcode_toolkit.model.conversation import CLIENT_NAMES, Call, Message, Reasoning, Step, content_text
from zcode_toolkit.model.delivery import Delivery
from zcode_toolkit.model.report import Report
from zcode_toolkit.move.stores import Stores


def transcript(client: str, delivery: Delivery, report: Report) -> Iterator[str]:
    yield f"{delivery.source.title}\n{delivery.source.id} as {CLIENT_NAMES[client]} will have it, in {delivery.cwd}"
    yield "\n".join(["", "Changes on the way:", *(report.lines() or ["  none"]), *report.warnings])
    for member in delivery.family():
        if member is not delivery:
            yield f"\n======== Subagent: {member.source.title} ({member.target_id})"
        for entry in member.new:
            state = "" if entry.live else ", compacted away: shown, not sent to the model"
            kind = entry.kind if isinstance(entry, Message) else "reply"
            yield f"\n-------- {kind} ({local_time(entry.time)}{state})"
            if isinstance(entry, Message):
                yield content_text(entry.content)
            for block in entry.blocks if isinstance(entry, Step) else ():
                if isinstance(block, Call):
                    name, arguments = translate(block, client, Report())
                    yield f"[call] {name} {dumps(arguments)}"
                    yield f"[{'error' if block.failed else 'result'}] {content_text(block.result)}"
                else:
                    yield f"[reasoning] {block.text}" if isinstance(block, Reasoning) else block


def leave_files(
    stores: Stores,
    out_dir: Path,
    client: str,
    delivery: Delivery,
    report: Report,
    logs: Sequence[Write] = (),
    plain: bool = False,
) -> str:
    folder = long_path(out_dir)
    real = folder.resolve()
    inside = [stores.dsh.sessions.resolve(), *(path for path in real.parents if Store.around(path / "x" / "y"))]
    if Store.around(real / "x" / "y") or any(path == real or path in real.parents for path in inside):
        raise ToolError(
            f"{shown(folder)} is inside a DSH store, where a stray log stops every session. Choose another --out-dir."
        )
    main = folder / log_name(plain=plain)
    if logs and main.exists() and next(first_records(main, 1), None) and not Stored(stores.dsh, main).origin:
        raise ToolError(
            f"{shown(main)} is a log that zcode-tool did not write, so it is left alone. Choose another --out-dir."
        )
    for write in logs:
        name = write.built.header["id"]
        publish(
            main if name == delivery.target_id else folder / "subagents" / name / main.name,
            [*write.kept, *write.built.frames],
        )
        for reference, media in write.built.attachments:
            digest = attachment_digest(reference) or ""
            if "mediaType" in reference:
                path = (
                    folder / "media" / f"sha256_{digest}{mimetypes.guess_extension(reference['mediaType']) or '.webp'}"
                )
            else:
                path = folder / "files" / digest[:2] / digest / reference["name"]
            publish(path, [media.read() or b""])
    publish(
        folder / "preview.txt",
        (printable(text, True).encode() + b"\n" for text in transcript(client, delivery, report)),
    )
    return shown(folder)
