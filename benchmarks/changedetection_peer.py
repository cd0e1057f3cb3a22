"""Runs changedetection.io for benchmarks/pages.py, in an environment that has it and not ujin.

The argument is its data folder, and the first line of input lists its URLs as JSON. At each further
line it checks every watch. It has its default settings, but no version check and no sample watches,
and it ends at once if it tries to reach anything but loopback.
"""

import json
import logging
import os
import sys
import threading
import time

SETTINGS = {
    "DISABLE_VERSION_CHECK": "true",
    "ALLOW_IANA_RESTRICTED_ADDRESSES": "true",  # or it would refuse to watch loopback
    "LOGGER_LEVEL": "ERROR",
    "MINIMUM_SECONDS_RECHECK_TIME": "86400",
}


def keep_to_loopback(event: str, arguments: tuple) -> None:
    if event in ("socket.connect", "socket.sendto") and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    elif event in ("socket.getaddrinfo", "socket.gethostbyname", "socket.gethostbyaddr"):
        host = arguments[0]
    else:
        return
    if not (host in ("localhost", "::1") or str(host).startswith("127.")):
        print(f"changedetection.io tried to reach {host}", file=sys.stderr, flush=True)
        os._exit(1)


def add_watches(folder: str, urls: list[str]) -> None:
    from changedetectionio import __version__, store

    datastore = store.ChangeDetectionStore(folder, False, __version__)
    for url in urls:  # as if just checked, so that only `sweep_on_request` starts a check
        uuid = datastore.add_watch(url, extras={"fetch_backend": "html_requests"})
        datastore.update_watch(uuid, {"last_checked": int(time.time())})


def sweep_on_request() -> None:
    from changedetectionio import flask_app, worker_pool
    from changedetectionio.queuedWatchMetaData import PrioritizedItem

    while not (flask_app.datastore and worker_pool.get_worker_count()):
        time.sleep(0.1)
    watches = flask_app.datastore.data["watching"]
    for sweeps, _ in enumerate(sys.stdin, 1):
        before = sum(watch.history_n for watch in watches.values())
        for uuid in watches:
            worker_pool.queue_item_async_safe(
                flask_app.update_q, PrioritizedItem(1, {"uuid": uuid})
            )
        for watch in watches.values():
            while watch.get("check_count", 0) < sweeps:
                time.sleep(0.1)
        while worker_pool.get_running_uuids():
            time.sleep(0.1)
        print("swept", sum(watch.history_n for watch in watches.values()) - before, flush=True)
    os._exit(0)


def main(folder: str) -> None:
    sys.addaudithook(keep_to_loopback)
    os.environ |= SETTINGS
    logging.disable(logging.WARNING)
    import changedetectionio
    from loguru import logger

    logger.remove()
    add_watches(folder, json.loads(sys.stdin.readline()))
    threading.Thread(target=sweep_on_request, daemon=True).start()
    sys.argv[1:] = ["-d", folder, "-h", "127.0.0.1", "-p", "0"]
    changedetectionio.main()


if __name__ == "__main__":
    main(sys.argv[1])
