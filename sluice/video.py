"""Records the frames that an environment renders to a video file, for `sluice eval --video`."""

import os
from pathlib import Path
from typing import Any, Self

import numpy as np

from sluice_client.errors import ConfigError
from sluice_core.config.env import EnvConfig
from sluice_core.runs import storage

_CODECS = {".mp4": "mp4v", ".webm": "VP80"}
_DEFAULT_FPS = 30


class VideoRecorder:
    """Writes a video, whose file appears only if the `with` block ends without an error.

    Raises `ConfigError` if the file cannot be written, or if OpenCV is not installed.
    """

    def __init__(self, path: Path, env_config: EnvConfig) -> None:
        if path.suffix.lower() not in _CODECS:
            raise ConfigError(f"--video must end in {' or '.join(_CODECS)}, but it is {path}.")
        if not os.access(path.parent, os.W_OK) or path.is_dir():
            raise ConfigError(f"--video: cannot write {path}. Check that its folder exists.")
        try:
            import cv2
        except ImportError:
            raise ConfigError("--video needs OpenCV. Install Sluice's `all` extra.") from None
        self._cv2: Any = cv2
        self._path = path
        self._env_config = env_config
        # OpenCV would read a % in the user's name as a pattern for numbered images.
        staged_name = f"{storage.STAGING_PREFIX}{os.getpid()}{path.suffix}"
        self._staged = path.resolve().with_name(staged_name)
        self._writer: Any = None  # It is opened at the first frame, which gives the size.

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        if self._writer is not None:
            self._writer.release()
            with storage.saving(self._path):
                if error_type is None:
                    self._staged.replace(self._path)
                self._staged.unlink(missing_ok=True)

    def add_frame(self, env: Any) -> None:
        """Renders `env` as the video's next frame. Raises `ConfigError` if it gives no image."""
        frame = _pad_to_even_size(self._render(env))
        if self._writer is None:
            self._writer = self._open_writer(env, frame)
            if not self._writer.isOpened():
                raise ConfigError(f"--video: OpenCV cannot write {self._path}. Try another name.")
        blue_green_red = frame[..., 2::-1]
        self._writer.write(np.ascontiguousarray(blue_green_red))

    def _open_writer(self, env: Any, frame: np.ndarray) -> Any:
        cv2 = self._cv2
        env_fps = env.metadata.get("render_fps") or _DEFAULT_FPS
        fps = max(env_fps / self._env_config.action_repeat, 1)
        codec = cv2.VideoWriter_fourcc(*_CODECS[self._path.suffix.lower()])
        height, width, _ = frame.shape
        return cv2.VideoWriter(str(self._staged), cv2.CAP_FFMPEG, codec, fps, (width, height))

    def _render(self, env: Any) -> np.ndarray:
        try:
            frame = env.render()
        except Exception as error:
            frame = error  # The message below shows it.
        if not isinstance(frame, np.ndarray) or frame.ndim != 3 or frame.shape[2] < 3:
            raise ConfigError(
                f"--video: {self._env_config.id} gave no rgb_array frame, but {frame!r:.200}. "
                "Without a screen, MuJoCo needs MUJOCO_GL=egl or osmesa."
            )
        return frame.astype(np.uint8, copy=False)


def _pad_to_even_size(frame: np.ndarray) -> np.ndarray:
    """Repeats the last row or column where their number is odd, as the codecs need even sizes."""
    height, width, _ = frame.shape
    return np.pad(frame, ((0, height % 2), (0, width % 2), (0, 0)), "edge")
