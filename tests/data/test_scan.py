import signal
import subprocess
import sys
import threading

import numpy as np

from facelab.data.ingest import scanner as scanner_module
from facelab.data.ingest.discovery import iterate_files
from facelab.vision.alignment import Crop

KILLED_SCAN_SCRIPT = """
import os, signal, sys
from pathlib import Path
from facelab.data.ingest import scan_cache, scanner
from facelab.vision.alignment import Crop
from facelab.data.ingest.discovery import iterate_files

def kill_after_twenty(results, *_, **__):
    yield from (next(results) for _ in range(20))
    os.kill(os.getpid(), signal.SIGKILL)

scan_cache.track_progress = kill_after_twenty
scan_cache._MIN_CHECKPOINT_INTERVAL, scan_cache._MAX_CHECKPOINT_OVERHEAD = 0, 1
scanner.Scanner(Crop("none")).scan(list(iterate_files(Path(sys.argv[1]))), "key")
"""


def test_scan_resumes_after_sigkill(image_directory, empty_cache, monkeypatch):
    files, scanner = list(iterate_files(image_directory)), scanner_module.Scanner(Crop("none"))
    expected = scanner.scan(files)
    process = subprocess.run([sys.executable, "-c", KILLED_SCAN_SCRIPT, image_directory], check=False)
    assert process.returncode == -signal.SIGKILL

    read_files, map_frames = [], scanner_module.map_frames

    def record_file(function, file):
        read_files.append(file)
        return map_frames(function, file)

    monkeypatch.setattr(scanner_module, "map_frames", record_file)
    np.testing.assert_equal(scanner.scan(files, "key"), expected)
    assert sorted(read_files) == files[20:]


def test_scan_reads_two_files_on_two_threads(image_directory, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    files, barrier = list(iterate_files(image_directory))[:2], threading.Barrier(2, timeout=30)

    def wait_for_other_file(image):
        barrier.wait()
        return []

    table = scanner_module.Scanner(Crop("aligned"), locate=wait_for_other_file).scan(files)
    assert table["problems"].tolist() == [scanner_module.NO_FACE] * 2
