"""Tells objects that a forked child has inherited them, without their threads."""

import os
import weakref
from collections.abc import Callable
from typing import Any, TypeVar

_T = TypeVar("_T")

_callbacks: weakref.WeakKeyDictionary[Any, Callable[[Any], None]] = weakref.WeakKeyDictionary()


def call_in_forked_child(owner: _T, callback: Callable[[_T], None]) -> None:
    """Has `callback(owner)` called in each child that is forked while `owner` exists."""
    _callbacks[owner] = callback


def _after_fork() -> None:
    for owner, callback in list(_callbacks.items()):
        callback(owner)


if hasattr(os, "register_at_fork"):  # Windows has no fork.
    os.register_at_fork(after_in_child=_after_fork)
