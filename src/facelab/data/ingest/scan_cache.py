"""Tables with rows for many files, cached so that only the files that changed are read again."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from facelab.console import track_progress
from facelab.storage.archive import Archive
from facelab.storage.cache import CacheEntry
from facelab.vision.unusable_images import READ_ERROR

type Table = dict[str, np.ndarray]  # columns of equal length, of which `problems` is always one
type Row = dict[str, Any]

_MIN_CHECKPOINT_INTERVAL = 2.0  # seconds
_MAX_CHECKPOINT_OVERHEAD = 0.03  # fraction of the scan's time; a larger table is saved less often


@dataclass(frozen=True)
class ScanCache:
    """The table of one selection of files."""

    entry: CacheEntry | None  # None caches nothing
    read_files: Callable[[Sequence[Path]], Iterable[list[Row]]]  # yields each file's rows, in order
    build_table: Callable[[list[Row]], Table]  # stacks any number of rows, including none

    def load_table(self, files: Sequence[Path]) -> Table:
        """Return the rows of `files` in their order, with a column `files` that indexes `files`."""
        signatures = list(map(_get_file_signature, files))
        with self.entry.lock() if self.entry else nullcontext():
            cached = self.entry.read() if self.entry else None
            table = cached.arrays if cached else self.build_table([]) | {"signatures": np.zeros(0, "S")}
            if set(table["signatures"].tolist()) != set(signatures):
                table = self._update_table(table, dict(zip(signatures, files, strict=True)))
        indices_by_signature = defaultdict(list)
        for index, signature in enumerate(table.pop("signatures").tolist()):
            indices_by_signature[signature].append(index)
        indices = [index for signature in signatures for index in indices_by_signature[signature]]
        if indices != list(range(len(table["problems"]))):
            table = select_rows(table, indices)
        row_counts = [len(indices_by_signature[signature]) for signature in signatures]
        return table | {"files": np.repeat(np.arange(len(files)), row_counts)}

    def _update_table(self, table: Table, files_by_signature: dict[bytes, Path]) -> Table:
        """Drop the rows of other files, read the files that have none, and save checkpoints meanwhile."""
        cached_signatures = table["signatures"].tolist()
        known_signatures = set(cached_signatures)
        changed = [signature for signature in files_by_signature if signature not in known_signatures]
        table = select_rows(table, np.array([key in files_by_signature for key in cached_signatures], bool))
        results = self.read_files([files_by_signature[signature] for signature in changed])
        pending_rows: list[tuple[bytes, Row]] = []
        next_checkpoint = time.monotonic() + _MIN_CHECKPOINT_INTERVAL
        try:
            progress = track_progress(results, "Reading images", total=len(changed), unit=" images")
            for signature, rows in zip(changed, progress, strict=True):
                pending_rows += [(signature, row) for row in rows]
                # SIGKILL skips the `finally` clause.
                if self.entry and (start_time := time.monotonic()) >= next_checkpoint:
                    table, pending_rows = self._append_rows(table, pending_rows), []
                    self._save_table(table)
                    interval = (time.monotonic() - start_time) / _MAX_CHECKPOINT_OVERHEAD
                    next_checkpoint = start_time + max(_MIN_CHECKPOINT_INTERVAL, interval)
        finally:
            table, pending_rows = self._append_rows(table, pending_rows), []
            self._save_table(table)
        return table

    def _append_rows(self, table: Table, signed_rows: list[tuple[bytes, Row]]) -> Table:
        if not signed_rows:
            return table
        signatures = np.array([signature for signature, _ in signed_rows], "S")
        added = self.build_table([row for _, row in signed_rows]) | {"signatures": signatures}
        if not len(table["signatures"]):
            return added
        return {name: np.concatenate([table[name], added[name]]) for name in table}

    def _save_table(self, table: Table) -> None:
        """Cache `table`, without the files that another run may be able to read."""
        if self.entry:
            retry_signatures = table["signatures"][np.char.startswith(table["problems"], READ_ERROR)]
            keep_mask = ~np.isin(table["signatures"], retry_signatures)
            self.entry.write(Archive(arrays=table if keep_mask.all() else select_rows(table, keep_mask)))


def select_rows(table: Table, indices: Any) -> Table:
    """Return the rows of `table` at `indices`, which may also be a mask."""
    return {name: column[indices] for name, column in table.items()}


def _get_file_signature(file: Path) -> bytes:
    """Return a key that changes whenever the content of `file` may have changed."""
    try:
        status = file.stat()
    except OSError:  # a broken link, which reading will report, or a frame path
        return ascii(str(file)).encode()
    # Without an inode, equal names, sizes and times in two directories would look like one file.
    file_id = f"{status.st_ino}:{file.name!a}" if status.st_ino else ascii(str(file.absolute()))
    return f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}:{file_id}".encode()
