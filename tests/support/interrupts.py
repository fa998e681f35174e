"""Raises `KeyboardInterrupt` at a chosen place in Sluice's code."""

import sys


def interrupted(call, line_count):
    """Runs `call`, and interrupts it after that many lines. Returns whether it got that far."""
    lines_left = line_count

    def trace(frame, event, _):
        nonlocal lines_left
        if not _is_sluice(frame):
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


def signalled(call, point_count):
    """Does as `interrupted` does, but counts the points at which Python runs a signal's handler.

    Those are the start of a Python function, and the end of a built-in one, whose result is then
    dropped. So this also reaches the middle of a line.
    """
    points_left = point_count

    def profile(frame, event, _):
        nonlocal points_left
        enters_function = event == "call" and (_is_sluice(frame) or _is_sluice(frame.f_back))
        leaves_built_in = event == "c_return" and _is_sluice(frame)
        if enters_function or leaves_built_in:
            points_left -= 1
            if points_left < 0:
                raise KeyboardInterrupt  # This also ends the profiling.

    previous = sys.getprofile()
    sys.setprofile(profile)
    try:
        call()
    except KeyboardInterrupt:
        return True
    finally:
        sys.setprofile(previous)
    return False


def _is_sluice(frame):
    return frame is not None and frame.f_globals.get("__name__", "").startswith("sluice")
