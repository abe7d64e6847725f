"""Writing files so that a reader never sees half of one."""

import os
import uuid
from pathlib import Path

from whyerr._core.errors import InputError

StrPath = str | os.PathLike[str]


def check_writable(path: StrPath) -> None:
    """Refuse a path that cannot be written, without touching what is there."""
    target = Path(path).expanduser()
    try:
        if target.is_dir():
            raise InputError(f"Cannot write to {str(path)!r}: it is a folder. Give a file name.")
        if target.exists() and not os.access(target, os.W_OK):
            raise InputError(f"Cannot write to {str(path)!r}: it is read-only. Choose another path.")
        if not _is_stream(target):
            probe = _draft_beside(target.resolve())
            probe.touch()
            probe.unlink()
    except OSError as error:
        raise _unwritable(path, error) from error


def write_atomically(path: StrPath, content: str | bytes) -> None:
    """Replace the file at `path` in one step; on failure the old file stays whole."""
    check_writable(path)
    data = content.encode("utf-8", "backslashreplace") if isinstance(content, str) else content
    target = Path(path).expanduser()
    if _is_stream(target):
        try:
            target.write_bytes(data)
        except BrokenPipeError:
            raise
        except OSError as error:
            raise _unwritable(path, error) from error
        return
    target = target.resolve()
    draft = _draft_beside(target)
    try:
        with draft.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            draft.chmod(target.stat().st_mode)
        draft.replace(target)
    except OSError as error:
        raise _unwritable(path, error) from error
    finally:
        draft.unlink(missing_ok=True)


def _is_stream(target: Path) -> bool:
    """A device or a pipe must be written to, never replaced."""
    return target.exists() and not target.is_file()


def _draft_beside(target: Path) -> Path:
    return target.with_name(f".whyerr-{uuid.uuid4().hex}.tmp")


def _unwritable(path: StrPath, error: OSError) -> InputError:
    if isinstance(error, FileNotFoundError):
        return InputError(f"Cannot write to {str(path)!r}: its folder does not exist. Create it or choose another.")
    return InputError(f"Cannot write to {str(path)!r}: {error.strerror or error}. Choose another path.")
