"""Logs for `--out-dir`, in the layout of DSH's export zip."""

from __future__ import annotations

import mimetypes
from collections.abc import Sequence
from pathlib import Path

from dsh_format import first_records, log_name
from dsh_import import Write
from zcode_toolkit.base.errors import ToolError
from zcode_toolkit.base.files import publish, shown
from zcode_toolkit.base.jsonio import Json
from zcode_toolkit.dsh.store import Store, Stored, attachment_digest


def check_folder(store: Store, folder: Path) -> None:
    real = folder.resolve()
    above = [real, *real.parents]
    # `Store.around` takes a log, which lies two levels below its project folder.
    in_any_store = any(Store.around(path / "session" / "log") for path in above)
    if in_any_store or store.sessions.resolve() in above:
        raise ToolError(
            f"{shown(folder)} is inside a DSH store, where a stray log stops every session. Choose another --out-dir."
        )


def leave_logs(store: Store, folder: Path, main_id: str, writes: Sequence[Write], plain: bool) -> None:
    main = folder / log_name(plain=plain)
    if writes and main.exists() and next(first_records(main, 1), None) and not Stored(store, main).origin:
        raise ToolError(
            f"{shown(main)} is a log that zcode-tool did not write, so it is left alone. Choose another --out-dir."
        )
    for write in writes:
        name = write.built.header["id"]
        path = main if name == main_id else folder / "subagents" / name / main.name
        publish(path, [*write.kept, *write.built.frames])
        for reference, media in write.built.attachments:
            publish(_attachment_path(folder, reference), [media.read() or b""])


def _attachment_path(folder: Path, reference: Json) -> Path:
    digest = attachment_digest(reference) or ""
    if "mediaType" not in reference:
        return folder / "files" / digest[:2] / digest / str(reference["name"])
    extension = mimetypes.guess_extension(reference["mediaType"]) or ".webp"  # Python knows that one from 3.13.
    return folder / "media" / f"sha256_{digest}{extension}"
