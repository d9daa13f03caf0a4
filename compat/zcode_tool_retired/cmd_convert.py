"""Naming a ZCode session, with the old `Stores`."""

from zcode_read import Session
from zcode_tool_retired.move_stores import Stores
from zcode_toolkit.zcode.client import row_of

__all__ = ["in_zcode"]


def in_zcode(stores: Stores, name: str) -> Session:
    return row_of(stores.current.find_in(stores.current.zcode, name))
