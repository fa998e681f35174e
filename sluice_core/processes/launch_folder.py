"""The folder in which a command was started.

An environment may call `os.chdir`, and may depend on staying where it went. So a command does not
change back, and once it has made an environment it cannot use the working folder for anything.
"""

from pathlib import Path

LAUNCH_FOLDER = Path.cwd()  # A command imports this module before any of the user's.
