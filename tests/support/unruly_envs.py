"""Environments that do to their process what real simulators do."""

import ctypes
import os
import time

import gymnasium

from tests.toy_envs import Counting


class Rude(Counting):
    """Changes the working folder to `folder` when it is made, and later calls C's `exit(code)`.

    Only the instance that creates the file `once` exits.
    """

    def __init__(self, folder, code, once):
        super().__init__(fault="exit", once=once)
        self.code = code
        os.chdir(folder)

    def _misbehave(self, observation):
        ctypes.CDLL(None).exit(self.code)


class ExitsOnRequest(Counting):
    """Calls C's `exit` at the first step after a link named `request`.PID has appeared.

    The link's target is the exit code.
    """

    def __init__(self, request, **options):
        super().__init__(**options)
        self.request = f"{request}.{os.getpid()}"

    def step(self, action):
        if os.path.islink(self.request):
            ctypes.CDLL(None).exit(int(os.readlink(self.request)))
        return super().step(action)


class Stuck(Counting):
    """Says "stuck", and hangs in its constructor: in "python", in "c", or in C with the "gil"."""

    def __init__(self, where):
        mutex = ctypes.create_string_buffer(64)
        library = ctypes.PyDLL(None) if where == "gil" else ctypes.CDLL(None)
        library.pthread_mutex_lock(mutex)
        print("stuck", flush=True)
        if where == "python":
            time.sleep(3600)
        library.pthread_mutex_lock(mutex)  # For the second time, which no signal interrupts.


for unruly in (Rude, ExitsOnRequest, Stuck):
    gymnasium.register(f"{unruly.__name__}-v0", unruly)
