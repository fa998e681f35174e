"""Raises `KeyboardInterrupt` at a chosen line of Sluice's code."""

import sys


def interrupted(call, line_count):
    """Runs `call`, and interrupts it after that many lines. Returns whether it got that far."""
    lines_left = line_count

    def trace(frame, event, _):
        nonlocal lines_left
        if not frame.f_globals.get("__name__", "").startswith("sluice"):
            return None
        if event == "line":
            lines_left -= 1
            if lines_left < 0:
                raise KeyboardInterrupt  # This also ends the tracing.
        return trace

    previous = sys.gettrace()
    sys.settrace(trace)
    try:
        call()
    except KeyboardInterrupt:
        return True
    finally:
        sys.settrace(previous)
    return False
