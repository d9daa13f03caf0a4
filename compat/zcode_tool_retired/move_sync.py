"""Syncing with the old `Stores` and `Link`."""

from __future__ import annotations

from dataclasses import dataclass

from zcode_tool_retired import accept_old_arguments
from zcode_tool_retired.move_session import summarising
from zcode_tool_retired.move_stores import Link, Named, Stores
from zcode_toolkit.model.conversation import Conversation
from zcode_toolkit.model.request import Request
from zcode_toolkit.move import parting
from zcode_toolkit.move import stores as current_stores
from zcode_toolkit.move import sync as current
from zcode_toolkit.move.choices import Choices as CurrentChoices
from zcode_toolkit.move.write import Outcome

__all__ = ["Choices", "Diverged", "in_step", "refuse_divergence", "sync", "sync_pair"]


@dataclass
class Choices:
    request: Request
    budget_given: bool = False
    keep_reasoning: bool | None = None
    source: str | None = None

    def current(self) -> CurrentChoices:
        return CurrentChoices(summarising(self.request), self.budget_given, self.keep_reasoning, self.source)

    def towards(self, client: str) -> Request:
        return self.current().towards(current_stores.Stores().client(client))


Diverged = parting.Diverged
accept_old_arguments(Diverged, "__init__", {"zcode": "one", "dsh": "other"})


def refuse_divergence(zcode: Conversation, dsh: Conversation) -> None:
    parting.refuse_divergence(zcode, dsh)


def in_step(stores: Stores, link: Link, choices: Choices) -> Outcome:
    return current.in_step(stores.pair(link), choices.request)


def sync_pair(stores: Stores, link: Link, choices: Choices) -> Outcome:
    return current.sync_pair(stores.current, stores.pair(link), choices.current())


def sync(stores: Stores, named: Named, choices: Choices) -> Outcome:
    return current.sync(stores.current, stores.session(named), choices.current())
