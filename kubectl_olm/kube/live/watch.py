"""Watches that outlive expiry and cut connections."""

import threading
from collections.abc import Callable
from contextlib import closing, suppress

from kubectl_olm.base.errors import OlmError
from kubectl_olm.kube.live.client import Client
from kubectl_olm.kube.objects import Obj

_WATCH_SECONDS = 120
RESTARTED = "RESTARTED"


def follow(
    client: Client,
    path: str,
    query: Obj,
    on_event: Callable[[str, Obj], None],
    stop: threading.Event,
    pause: float = 0.5,
) -> None:
    """Reports events from a background thread until `stop` is set.

    Each new watch starts with a RESTARTED event and then replays the current objects, so there
    is no position to lose when one expires.
    """

    def keep_watching() -> None:
        while not stop.is_set():
            events = client.stream(path, query | {"resourceVersion": 0}, _WATCH_SECONDS)
            with suppress(OlmError), closing(events):
                on_event(RESTARTED, {})
                for event in events:
                    if stop.is_set() or event.get("type") == "ERROR":
                        break
                    on_event(event["type"], event["object"])
            stop.wait(pause)

    threading.Thread(target=keep_watching, daemon=True).start()
