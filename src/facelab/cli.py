"""The command line. Each command imports what it needs only once it is chosen."""

import atexit
import ctypes
import gc
import logging
import os
import platform
import signal
import sys
import threading
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from io import TextIOWrapper
from pathlib import Path
from typing import NoReturn

from facelab.arguments import EXTRACTORS, HYDRA_COMMANDS, create_parser
from facelab.console import escape_control_characters, log_to_stderr
from facelab.errors import FacelabError, format_error

logger = logging.getLogger(__name__)


_SIGNAL_EXIT_BASE = 128  # plus the signal's number, as shells report it
_SIGNAL_RESEND_DELAY = 0.1  # seconds, so that the signal arrives after the hook has returned
_SIGPIPE_EXIT_CODE = 141
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # from malloc.h
_MALLOC_THRESHOLDS = {_M_TRIM_THRESHOLD: 256 * 2**20, _M_MMAP_THRESHOLD: 32 * 2**20}


def main() -> None:
    """Run the `facelab` command."""
    if sys.argv[1:2] and sys.argv[1] in HYDRA_COMMANDS:
        run(sys.argv.pop(1))
    else:
        arguments = create_parser().parse_args()
        _run_with_error_handling(lambda: _dispatch_command(arguments))


def run(command: str) -> None:
    """Run `train` or `evaluate`, whose arguments are Hydra's."""

    def run_hydra_command() -> None:
        from facelab.workflows.sweep.launch import run_command_line

        run_command_line(import_module(f"facelab.workflows.commands.{command}").COMMAND, sys.argv[1:])

    _run_with_error_handling(run_hydra_command)


def _dispatch_command(namespace: Namespace) -> None:
    """Call the function that is named like the command, in its workflow module, with the parsed arguments."""
    arguments = vars(namespace)
    if arguments.get("extractor"):
        arguments["extractor"] = EXTRACTORS[namespace.extractor]
    workflow = import_module(f"facelab.workflows.{arguments.pop('workflow')}")
    getattr(workflow, arguments.pop("command"))(**arguments)


@contextmanager
def _resend_ignored_signals() -> Iterator[None]:
    """Resend a SIGTERM or SIGINT whose handler raised inside a finalizer, where Python ignores exceptions."""
    previous_hook = sys.unraisablehook

    def handle_unraisable(unraisable: sys.UnraisableHookArgs) -> None:
        error = unraisable.exc_value
        is_sigterm = isinstance(error, SystemExit) and error.code == _SIGNAL_EXIT_BASE + signal.SIGTERM
        if is_sigterm or isinstance(error, KeyboardInterrupt):
            signal_number = signal.SIGTERM if is_sigterm else signal.SIGINT
            timer = threading.Timer(_SIGNAL_RESEND_DELAY, signal.raise_signal, [signal_number])
            timer.daemon = True
            timer.start()
        else:
            previous_hook(unraisable)

    sys.unraisablehook = handle_unraisable
    try:
        yield
    finally:
        sys.unraisablehook = previous_hook


def _run_with_error_handling(work: Callable[[], None]) -> None:
    """Configure the process and call `work`. An error that a user can fix gives one line."""
    # NumPy and SciPy each load a BLAS, whose idle threads would otherwise spin in each other's way.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "10")
    # Imports create objects that live until exit, and collecting among them is a fifth of a short run.
    gc.set_threshold(100_000)
    atexit.register(_skip_final_collection)
    _retain_freed_memory()
    if isinstance(sys.stdout, TextIOWrapper):  # a console that is not UTF-8 cannot show every name
        sys.stdout.reconfigure(errors="backslashreplace")
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(_SIGNAL_EXIT_BASE + number))
    try:
        _redirect_library_caches()
        with log_to_stderr(), _resend_ignored_signals():
            work()
    except KeyboardInterrupt:
        logger.warning("facelab: interrupted; run the same command to resume")
        sys.exit(_SIGNAL_EXIT_BASE + signal.SIGINT)
    except BrokenPipeError:  # the reader, such as `head`, has closed the pipe
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(_SIGPIPE_EXIT_CODE)
    except FacelabError as error:
        _exit_with_error(str(error))
    except (OSError, MemoryError) as error:
        _exit_with_error(format_error(error))


def _exit_with_error(message: str) -> NoReturn:
    sys.exit("\n".join(f"facelab: {escape_control_characters(line)}" for line in message.split("\n")))


def _redirect_library_caches() -> None:
    """Put the caches of Matplotlib, Numba and W&B inside facelab's, unless the user has set their paths."""
    from facelab.storage.locations import get_cache_directory
    from facelab.storage.permissions import is_writable

    directory = get_cache_directory() / "libraries"
    if is_writable(directory):
        os.environ.setdefault("MPLCONFIGDIR", str(directory / "matplotlib"))
        os.environ.setdefault("WANDB_CACHE_DIR", str(directory / "wandb"))
        if not is_writable(Path(__file__).parent):  # else Numba caches beside the source
            os.environ.setdefault("NUMBA_CACHE_DIR", str(directory / "numba"))


def _retain_freed_memory() -> None:
    """Make glibc reuse freed arrays. By default it unmaps them, and each training step faults them in."""
    if platform.libc_ver()[0] == "glibc":
        for parameter, byte_count in _MALLOC_THRESHOLDS.items():
            ctypes.CDLL(None).mallopt(parameter, byte_count)


def _skip_final_collection() -> None:
    if "triton" not in sys.modules:  # which would report the remaining objects as leaks
        gc.freeze()
