"""Run facelab in a new network namespace, and write the counts of connection attempts to attempts.json.

The namespace's only interface is a loopback that is down, so the kernel counts every attempt as a packet
without a route. That covers DNS queries, native code, child processes and exit handlers.

    unshare --map-root-user --net python run_isolated.py STEPS

STEPS is a JSON list, which one child process runs. A list in it is a command line, and a string is Python.
"""

import json
import re
import subprocess
import sys
from pathlib import Path

RUN_STEPS = """
import json, sys
from facelab.cli import main

for step in json.loads(sys.argv[1]):
    if isinstance(step, str):
        exec(step)
    else:
        sys.argv = ["facelab", *step]
        main()
"""
CONNECT_TO_OWN_SOCKET = """
import socket

server = socket.create_server(("", 0))
socket.socket().connect_ex(("127.0.0.1", server.getsockname()[1]))
"""


def read_attempt_count():
    names, values = (line.split() for line in Path("/proc/net/snmp").read_text().splitlines()[:2])
    ipv6_counters = "".join(path.read_text() for path in Path("/proc/net").glob("snmp6"))
    ipv6_counts = re.findall(r"Ip6OutNoRoutes\s+(\d+)", ipv6_counters)
    return sum(map(int, [values[names.index("OutNoRoutes")], *ipv6_counts]))


def count_attempts(code, *arguments):
    initial_count = read_attempt_count()
    subprocess.run([sys.executable, "-c", code, *arguments], check=True)
    return read_attempt_count() - initial_count


if __name__ == "__main__":
    assert Path("/proc/net/route").read_text().count("\n") <= 1, "not in a new network namespace"
    counts = {
        "control": count_attempts(CONNECT_TO_OWN_SOCKET),
        "steps": count_attempts(RUN_STEPS, sys.argv[1]),
    }
    Path("attempts.json").write_text(json.dumps(counts))
