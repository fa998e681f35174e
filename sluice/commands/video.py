"""Rendered frames into a video file."""

import importlib
import os
from pathlib import Path
from typing import Any, Self

import numpy as np

from sluice_client.errors import ConfigError
from sluice_core.config.env import EnvConfig
from sluice_core.runs import storage

_CODECS = {".mp4": "mp4v", ".webm": "VP80"}


class Recorder:
    """The file appears only if all of it was recorded."""

    def __init__(self, path: Path, env: EnvConfig) -> None:
        if path.suffix.lower() not in _CODECS:
            raise ConfigError(f"--video must end in {' or '.join(_CODECS)}, but it is {path}.")
        if not os.access(path.parent, os.W_OK) or path.is_dir():
            raise ConfigError(f"--video: cannot write {path}. Check that its folder exists.")
        try:
            self._cv2 = importlib.import_module("cv2")
        except ImportError:
            raise ConfigError("--video needs OpenCV. Install Sluice's `all` extra.") from None
        self._path, self._env = path, env
        # OpenCV would read a % in the user's name as a pattern for numbered images.
        self._staged = path.resolve().with_name(
            f"{storage.STAGING_PREFIX}{os.getpid()}{path.suffix}"
        )
        self._writer: Any = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        if self._writer is not None:
            self._writer.release()
            with storage.saving(self._path):
                if error_type is None:
                    self._staged.replace(self._path)
                self._staged.unlink(missing_ok=True)

    def film(self, env: Any) -> None:
        frame = self._render(env)
        frame = np.pad(frame, ((0, len(frame) % 2), (0, frame.shape[1] % 2), (0, 0)), "edge")
        if self._writer is None:
            rate = max((env.metadata.get("render_fps") or 30) / self._env.action_repeat, 1)
            codec = self._cv2.VideoWriter_fourcc(*_CODECS[self._path.suffix.lower()])
            size = frame.shape[1::-1]
            self._writer = self._cv2.VideoWriter(
                str(self._staged), self._cv2.CAP_FFMPEG, codec, rate, size
            )
            if not self._writer.isOpened():
                raise ConfigError(f"--video: OpenCV cannot write {self._path}. Try another name.")
        self._writer.write(np.ascontiguousarray(frame[..., 2::-1]))

    def _render(self, env: Any) -> np.ndarray:
        try:
            frame = env.render()
        except Exception as error:
            frame = error
        if not isinstance(frame, np.ndarray) or frame.ndim != 3 or frame.shape[2] < 3:
            raise ConfigError(
                f"--video: {self._env.id} gave no rgb_array frame, but {frame!r:.200}. Without a "
                "screen, MuJoCo needs MUJOCO_GL=egl or osmesa."
            )
        return frame.astype(np.uint8, copy=False)
