"""Adapters for released names that the product no longer uses. Importing any old module imports this.

Here are the arguments and fields that were renamed. Each other file adapts the old module of its name.
"""

from __future__ import annotations

import functools
import inspect
from typing import Any

from zcode_toolkit.model.conversation import Tip
from zcode_toolkit.model.delivery import Delivery, Planner
from zcode_toolkit.model.marks import Batch


def accept_old_arguments(owner: type, method: str, new_names: dict[str, str]) -> None:
    function = getattr(owner, method)

    @functools.wraps(function)
    def adapted(*values: Any, **named: Any) -> Any:
        return function(*values, **{new_names.get(name, name): value for name, value in named.items()})

    old_names = {new: old for old, new in new_names.items()}
    signature = inspect.signature(function)
    parameters = [one.replace(name=old_names.get(one.name, one.name)) for one in signature.parameters.values()]
    vars(adapted)["__signature__"] = signature.replace(parameters=parameters)
    setattr(owner, method, adapted)


def _forwarded(field: str) -> property:
    return property(lambda self: getattr(self, field), lambda self, value: setattr(self, field, value))


def _accept_old_fields(owner: type, constructor: str, new_names: dict[str, str]) -> None:
    accept_old_arguments(owner, constructor, new_names)
    for old, new in new_names.items():
        setattr(owner, old, _forwarded(new))


_accept_old_fields(Batch, "__new__", {"peer": "source"})
_accept_old_fields(Tip, "__new__", {"peer": "copied_from"})
_accept_old_fields(Delivery, "__init__", {"base": "existing", "twin": "same_conversation"})
accept_old_arguments(Planner, "plan", {"base": "existing", "twin": "same_conversation"})
