"""Run a command with its output to a file, and print its seconds, CPU seconds and peak bytes.

This is a small process of its own because a child's peak memory starts at its parent's.
"""

import resource
import subprocess
import sys
import time
from pathlib import Path

_RSS_UNIT = 1 if sys.platform == "darwin" else 1024


def main(output: str, *command: str) -> int:
    started = time.monotonic()
    with Path(output).open("wb") as file:
        status = subprocess.call(command, stdout=file)
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    print(time.monotonic() - started, used.ru_utime + used.ru_stime, used.ru_maxrss * _RSS_UNIT)
    return status


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
