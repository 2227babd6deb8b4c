"""Watches that outlive expiry and cut connections."""

import threading
from collections.abc import Callable
from contextlib import closing, suppress

from kubectl_olm.cluster.api import Api, path_of
from kubectl_olm.model.errors import OlmError
from kubectl_olm.model.kinds import Kind
from kubectl_olm.model.objects import Obj

_WATCH_SECONDS = 120
RESTARTED = "RESTARTED"


def follow(
    api: Api,
    kind: Kind,
    namespace: str,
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
            events = api.client.stream(
                path_of(kind, namespace), query | {"resourceVersion": 0}, _WATCH_SECONDS
            )
            with suppress(OlmError), closing(events):
                on_event(RESTARTED, {})
                for event in events:
                    if stop.is_set() or event.get("type") == "ERROR":
                        break
                    on_event(event["type"], event["object"])
            stop.wait(pause)

    threading.Thread(target=keep_watching, daemon=True, name=f"watch {kind.plural}").start()
