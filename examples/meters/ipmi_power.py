#!/usr/bin/env python3
"""Prints a server's power from its management controller, by way of ipmitool.

    picojoule monitor --meter command:examples/meters/ipmi_power.py
    picojoule monitor --meter "command:examples/meters/ipmi_power.py -- -I lanplus -H HOST -U USER -E"

What follows `--` goes to ipmitool. With -E it takes the password from IPMI_PASSWORD, which keeps it out of the run's
records.
"""

import argparse
import re
import subprocess
import sys
import time

ANSWER_WAIT_S = 3.0


class NoReading(Exception):
    """The controller gave no power this time."""


def read_watts(ipmitool_options: list[str]) -> float:
    command = ["ipmitool", *ipmitool_options, "dcmi", "power", "reading"]
    try:
        answer = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=ANSWER_WAIT_S)
    except subprocess.TimeoutExpired:
        raise NoReading(f"ipmitool gave no answer within {ANSWER_WAIT_S:.0f} s") from None
    except OSError as error:
        raise NoReading(f"cannot run ipmitool: {error}") from None
    found = re.search(r"Instantaneous power reading:\s+(\d+)\s+Watts", answer.stdout)
    if answer.returncode != 0 or found is None:
        raise NoReading(answer.stderr.strip() or "ipmitool printed no power")
    watts = float(found[1])
    # A controller that does not measure still prints a number.
    if watts == 0 or "deactivated" in answer.stdout:
        raise NoReading("the controller does not measure power")
    return watts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--interval", type=float, default=1.0, metavar="SECONDS", help="between readings (1)")
    parser.add_argument("ipmitool_options", nargs="*")
    options = parser.parse_args()
    if not 0 < options.interval <= 60:
        parser.error("--interval must be above 0, and at most 60")

    has_read = False
    while True:
        next_s = time.monotonic() + options.interval
        try:
            print(read_watts(options.ipmitool_options), flush=True)
            has_read = True
        except NoReading as error:
            if not has_read:
                sys.exit(f"ipmi_power: {error}")
            print(f"ipmi_power: {error}", file=sys.stderr)
            # A line that is no number marks a gap.
            print("nan", flush=True)
        time.sleep(max(0.0, next_s - time.monotonic()))


if __name__ == "__main__":
    main()
