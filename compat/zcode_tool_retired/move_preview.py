"""`leave_files` as it was when it took DSH's logs as an argument."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from dsh_import import Write
from zcode_tool_retired.move_stores import Stores
from zcode_toolkit.base.files import long_path
from zcode_toolkit.dsh import loose
from zcode_toolkit.model.client import Prepared
from zcode_toolkit.model.delivery import Delivery
from zcode_toolkit.model.report import Report
from zcode_toolkit.model.request import Request
from zcode_toolkit.move import preview

__all__ = ["leave_files"]


def leave_files(
    stores: Stores,
    out_dir: Path,
    client: str,
    delivery: Delivery,
    report: Report,
    logs: Sequence[Write] = (),
    plain: bool = False,
) -> str:
    loose.check_folder(stores.dsh, long_path(out_dir))
    loose.leave_logs(stores.dsh, long_path(out_dir), delivery.target_id, logs, plain)
    return preview.leave_files(stores.current, out_dir, client, Prepared(delivery, Request(), report, "", None))
