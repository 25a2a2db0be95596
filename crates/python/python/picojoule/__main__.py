"""The `picojoule` command."""

import os
import signal
import sys


def main() -> int:
    from picojoule import _native

    # Python's handler would only run once the command has returned.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    return _native.main(["picojoule", *sys.argv[1:]])


if __name__ == "__main__":
    if not __package__:
        # Started by its path, as the CUDA worker is, so that the package is this very one.
        sys.path[0] = os.path.dirname(sys.path[0])
    sys.exit(main())
