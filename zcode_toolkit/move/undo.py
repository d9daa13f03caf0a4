"""Taking our last write back, in either client."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from zcode_toolkit.base.errors import Continued
from zcode_toolkit.model.client import Client
from zcode_toolkit.model.request import Safety
from zcode_toolkit.move.stores import Stores


class Undone(NamedTuple):
    removed: Sequence[str]  # In words.
    copy: Path | None = None


def roll_back(stores: Stores, client: Client, name: str, safety: Safety, dry_run: bool) -> Undone:
    client.require()
    if leftovers := client.finish_undo(name, dry_run):
        return Undone(leftovers)  # The rerun of a killed rollback must not go on to undo the write before that one.
    plan = client.plan_undo(stores.find_in(client, name))
    if plan.continued and not safety.force:
        raise Continued(plan.continued[0])
    return Undone(plan.removes, None if dry_run else client.undo(plan, safety))
