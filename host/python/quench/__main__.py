"""The `quench` command, which becomes the program that the package carries."""

import os
import signal
import sys

from quench._library import FOLDER
from quench._runtime import announce_runtime


def main() -> None:
    announce_runtime()
    # Python ignores these two, and a program inherits what is ignored.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    # Without /proc, as in a bare chroot, the loader must be told where the program is, to find its libraries.
    if not os.path.exists("/proc/self/exe"):
        os.environ["LD_ORIGIN_PATH"] = str(FOLDER)
    os.execv(FOLDER / "quench", ["quench", *sys.argv[1:]])


if __name__ == "__main__":
    main()
