"""Detecting the end of a Slurm job. submitit queries the accounting, which a cluster may not keep."""

from getpass import getuser

from submitit.slurm.slurm import SlurmInfoWatcher, SlurmJob


class _QueueWatcher(SlurmInfoWatcher):
    def _make_command(self) -> list[str]:
        return ["squeue", "--all", "--array", "--noheader", "--format=%i", f"--user={getuser()}"]

    def read_info(self, string: bytes | str) -> dict[str, dict[str, str]]:
        queued = set((string if isinstance(string, str) else string.decode()).split())
        return {job: {"State": "RUNNING" if job in queued else "ENDED"} for job in self._registered}


def install_queue_watcher() -> None:
    """Make submitit poll `squeue` instead of `sacct`."""
    SlurmJob.watcher = _QueueWatcher(delay_s=60)
