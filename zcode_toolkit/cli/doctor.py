"""`doctor`: what is on this machine, and what to do about what is not."""

from __future__ import annotations

import os
import platform
from argparse import Namespace
from collections.abc import Callable

import zstandard

from dsh_extract_reader import find_reader
from zcode_toolkit import __version__
from zcode_toolkit.base.errors import ToolError
from zcode_toolkit.base.files import shown
from zcode_toolkit.base.node import node_version
from zcode_toolkit.base.text import counted
from zcode_toolkit.cli.output import show, table
from zcode_toolkit.move.stores import Stores
from zcode_toolkit.repair.scan import logs_in
from zcode_toolkit.zcode.server import find_entry


def doctor(args: Namespace) -> int:
    facts = {
        "zcode-tool": __version__,
        "Python": platform.python_version(),
        "zstandard": zstandard.__version__,
        "Node": node_version() or "not found (needed only for --harness-check, --zcode-check and acp)",
    }
    problems, counts = [], {}
    with Stores(args.db, args.root) as stores:
        try:
            counts["zcode"] = sum(session.listed for session in stores.database.sessions.values())
            facts["ZCode store"] = f"{stores.zcode} ({counted(counts['zcode'], 'session')})"
            facts["ZCode index"] = (
                str(stores.zcode.index) if stores.database.has_index else "none (only the desktop has one)"
            )
            if not os.access(stores.zcode.path.parent, os.W_OK):
                problems.append(f"Make {stores.zcode.path.parent} writable.")
        except ToolError as error:
            facts["ZCode store"] = "not usable"
            problems.append(str(error))
        store = stores.dsh
        if not store.home.is_dir():
            facts["DSH store"] = "not usable"
            problems.append(f"There is no DSH home at {shown(store.home)}. Start DSH once, or point --root at it.")
        else:
            counts["dsh"] = len(store.children(""))
            facts["DSH store"] = f"{store} ({counted(counts['dsh'], 'session')})"
            if any(
                path.name.endswith(".zstd") == store.plain or path.parent.parent == store.sessions
                for path in logs_in(store)
            ):
                problems.append("A stray log stops DSH from opening any session. Run `dsh scan`.")
            if not os.access(store.home, os.W_OK):
                problems.append(f"Make {shown(store.home)} writable.")
    optional: dict[str, Callable[[], object]] = {
        "DSH reader": lambda: find_reader(args.asar).describe(),
        "ZCode app-server": find_entry,
    }
    for name, find in optional.items():
        try:
            facts[name] = str(find())
        except (ToolError, OSError) as error:
            facts[name] = f"optional. {error}"
    last = f"not ready: {' '.join(problems)}" if problems else "ready"
    show(
        args,
        {"ready": not problems, "problems": problems, "sessions": counts, "facts": facts},
        [*table(list(facts.items())), last],
    )
    return 1 if problems else 0
