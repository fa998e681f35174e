"""A file system in memory that can be filled. Mount one only in a mount namespace of your own."""

import contextlib
import subprocess
import time

_FILLER = "filler"
_PAGE_BYTES = 4096


class SmallDisk:
    """A tmpfs of so many megabytes, which is mounted at `folder` until the `with` block ends."""

    def __init__(self, folder, megabytes):
        self.folder = folder
        folder.mkdir()
        options = f"size={megabytes}m"
        subprocess.run(["mount", "-t", "tmpfs", "-o", options, "none", folder], check=True)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        subprocess.run(["umount", "--lazy", self.folder], check=True)

    def fill(self, free_pages=0):
        """Takes all the free space, except for so many pages."""
        with (self.folder / _FILLER).open("ab", buffering=0) as file:
            with contextlib.suppress(OSError):
                while True:
                    file.write(bytes(1 << 20))
            file.truncate(max(file.tell() - free_pages * _PAGE_BYTES, 0))

    def fill_until_exit(self, process):
        """Blocks until the process has ended, and takes whatever space it frees meanwhile."""
        while process.popen.poll() is None:
            self.fill()
            time.sleep(0.002)

    def free(self):
        """Gives back what `fill` took, and returns whether that had been called."""
        filler = self.folder / _FILLER
        was_filled = filler.exists()
        filler.unlink(missing_ok=True)
        return was_filled
