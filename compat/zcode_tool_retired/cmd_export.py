"""Naming a DSH session, with the old `Stores`."""

from zcode_tool_retired.move_stores import Stores
from zcode_toolkit.dsh.sessions import source_of
from zcode_toolkit.dsh.source import Source

__all__ = ["in_dsh"]


def in_dsh(stores: Stores, name: str) -> Source:
    return source_of(stores.current.find_in(stores.current.dsh, name))
