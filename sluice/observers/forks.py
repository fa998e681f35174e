"""Tells the observers that a forked child has inherited, whose threads it has not."""

import logging
import os
import weakref
from collections.abc import Callable
from typing import Any, TypeVar

_log = logging.getLogger("sluice")
_T = TypeVar("_T")

_callbacks: weakref.WeakKeyDictionary[Any, Callable[[Any], bool]] = weakref.WeakKeyDictionary()
_was_parent_connected = False


def call_in_forked_child(owner: _T, callback: Callable[[_T], bool]) -> None:
    """Has `callback(owner)` called in each child that is forked while `owner` exists.

    The callback returns whether the owner had a connection open.
    """
    _callbacks[owner] = callback


def warn_if_parent_was_connected() -> None:
    """Call it before connecting. gRPC fails in a child that inherits a connection in use."""
    if _was_parent_connected:
        _log.warning(
            "This process was forked while an observer of its parent was connected, so gRPC may "
            "not reach the server. Fork before the parent's first step, or start workers with "
            "multiprocessing.get_context('spawn')."
        )


def _after_fork() -> None:
    global _was_parent_connected
    for owner, callback in list(_callbacks.items()):
        _was_parent_connected |= callback(owner)


os.register_at_fork(after_in_child=_after_fork)
