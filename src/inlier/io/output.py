"""Writing a file whole or not at all, and never over an input."""

import os
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from inlier.errors import InputError

PathLike = str | os.PathLike[str]


@contextmanager
def whole_file(path: PathLike, inputs: Iterable[PathLike] = ()) -> Iterator[Path]:
    """Yield a draft path with the same suffix, which becomes `path` only if the block succeeds."""
    with _draft(Path(path), inputs) as draft:
        yield draft
        draft.replace(path)


def check_writable(path: PathLike, inputs: Iterable[PathLike] = ()) -> None:
    """Raise now what `whole_file` would raise after the work."""
    with _draft(Path(path), inputs):
        pass


def remove_drafts(paths: Iterable[PathLike]) -> None:
    """Remove what killed processes left of their drafts of these files."""
    targets = set(map(Path, paths))
    for folder in {target.parent for target in targets}:
        for draft in folder.glob(f".{'[0-9a-f]' * 12}.*"):
            if folder / draft.name.split(".", 2)[2] in targets:
                with suppress(OSError):
                    draft.unlink()


@contextmanager
def _draft(target: Path, inputs: Iterable[PathLike]) -> Iterator[Path]:
    draft = target.parent / f".{uuid.uuid4().hex[:12]}.{target.name}"
    try:
        if target.exists() and any(os.path.exists(source) and target.samefile(source) for source in inputs):
            raise InputError(f"{target} is an input, and inputs are never overwritten. Choose another output name.")
        if target.exists() and not target.is_file():
            raise InputError(f"Cannot write {target}: it is not a regular file. Choose another output name.")
        draft.touch(exist_ok=False)
        yield draft
    except OSError as error:
        raise InputError(f"Cannot write {target}: {error.strerror or error}. Choose another place.") from error
    finally:
        with suppress(OSError):
            draft.unlink()
