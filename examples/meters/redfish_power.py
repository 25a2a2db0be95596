#!/usr/bin/env python3
"""Prints a server's power from its management controller, by way of Redfish.

    export REDFISH_USER=... REDFISH_PASSWORD=...
    picojoule monitor --meter "command:examples/meters/redfish_power.py https://HOST/redfish/v1/Chassis/1"

The address is that of one chassis; /redfish/v1/Chassis lists them. The password comes from the environment, which
keeps it out of the run's records.
"""

import argparse
import base64
import http.client
import json
import os
import ssl
import sys
import time
import urllib.parse
from typing import Any, Optional

ANSWER_WAIT_S = 3.0


class NoReading(Exception):
    """The controller gave no power this time."""


class Controller:
    """One connection, which is kept open. It follows no redirect, so the password goes to no other host."""

    def __init__(self, address: urllib.parse.SplitResult, certificate: Optional[str]) -> None:
        self.connection: http.client.HTTPConnection
        if address.scheme == "https":
            context = ssl.create_default_context(cafile=certificate)
            self.connection = http.client.HTTPSConnection(address.netloc, timeout=ANSWER_WAIT_S, context=context)
        else:
            self.connection = http.client.HTTPConnection(address.netloc, timeout=ANSWER_WAIT_S)
        self.headers = {"Accept": "application/json"}
        if "REDFISH_USER" in os.environ:
            login = f"{os.environ['REDFISH_USER']}:{os.environ.get('REDFISH_PASSWORD', '')}"
            self.headers["Authorization"] = "Basic " + base64.b64encode(login.encode()).decode()

    def get(self, path: str) -> Any:
        try:
            self.connection.request("GET", path, headers=self.headers)
            response = self.connection.getresponse()
            body = response.read()
            if response.status != 200:
                raise NoReading(f"{path}: {response.status} {response.reason}")
            return json.loads(body)
        except (OSError, ValueError, http.client.HTTPException) as error:
            self.connection.close()
            raise NoReading(f"{path}: {error}") from None


def pick(document: Any, *keys: Any) -> Any:
    """The value under these keys, or None."""
    try:
        for key in keys:
            document = document[key]
    except (LookupError, TypeError):
        return None
    return document


def read_watts(controller: Controller, path: str) -> float:
    document = controller.get(path)
    watts = pick(document, "PowerWatts", "Reading") or pick(document, "PowerControl", 0, "PowerConsumedWatts")
    # A sensor that is not working reads null or 0.
    if not isinstance(watts, (int, float)) or watts <= 0:
        raise NoReading(f"{path} holds no power")
    return float(watts)


def find_power(controller: Controller, chassis: Any) -> str:
    """The path of the newer resource that holds the power, or else of the older."""
    failure = NoReading("that is no chassis with a power sensor; /redfish/v1/Chassis lists them")
    for resource in ["EnvironmentMetrics", "Power"]:
        path = pick(chassis, resource, "@odata.id")
        if isinstance(path, str):
            try:
                read_watts(controller, path)
                return path
            except NoReading as error:
                failure = error
    raise failure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("chassis", type=urllib.parse.urlsplit, help="its whole address")
    parser.add_argument("--interval", type=float, default=1.0, metavar="SECONDS", help="between readings (1)")
    parser.add_argument("--certificate", metavar="FILE", help="to trust, for a controller that signs its own")
    options = parser.parse_args()
    if not 0 < options.interval <= 60:
        parser.error("--interval must be above 0, and at most 60")
    if options.chassis.scheme not in ["http", "https"] or not options.chassis.netloc:
        parser.error("the address must start with https:// or http://, and a host")

    try:
        controller = Controller(options.chassis, options.certificate)
        chassis = controller.get(options.chassis.path)
        path = find_power(controller, chassis)
    except (NoReading, OSError, http.client.InvalidURL) as error:
        sys.exit(f"redfish_power: {error}")
    serial_number = pick(chassis, "SerialNumber") or "unknown"
    print(f"# Redfish, {pick(chassis, 'Model') or 'a chassis'}, serial number {serial_number}", flush=True)

    while True:
        next_s = time.monotonic() + options.interval
        try:
            print(read_watts(controller, path), flush=True)
        except NoReading as error:
            print(f"redfish_power: {error}", file=sys.stderr)
            # A line that is no number marks a gap.
            print("nan", flush=True)
        time.sleep(max(0.0, next_s - time.monotonic()))


if __name__ == "__main__":
    main()
