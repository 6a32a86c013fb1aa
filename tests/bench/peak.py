"""The most memory that a process had resident, with the pages of the files that it mapped."""

import os
import subprocess
import sys

MIB = 2**20
# A child starts with its parent's peak, so a small process stands in between.
PRINT_PEAK_OF_CHILD = """
import resource, subprocess, sys
status = subprocess.run(sys.argv[1:]).returncode
print(1024 * resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
sys.exit(status)
"""


def output_and_peak(*command: object, statuses: tuple[int, ...] = (0,)) -> tuple[str, int]:
    """What the command prints, and its peak in bytes. It must end with one of the statuses."""
    watched = [sys.executable, "-c", PRINT_PEAK_OF_CHILD, *map(str, command)]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    process = subprocess.run(watched, capture_output=True, text=True, env=environment, check=False)
    if process.returncode not in statuses:
        raise RuntimeError(process.stderr)
    *output, peak = process.stdout.splitlines()
    return "\n".join(output), int(peak)
