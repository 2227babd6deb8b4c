"""Starts the process of a rehearsal, and is that process."""

import os
import pickle
import signal
import subprocess
import sys
import threading
from contextlib import ExitStack
from dataclasses import replace
from typing import NoReturn

from kubectl_olm.base.errors import OlmError, as_error
from kubectl_olm.base.ourselves import own_command
from kubectl_olm.engine.running.runner import Events
from kubectl_olm.kube.finding import Finding
from kubectl_olm.sandbox.processes import ISOLATED
from kubectl_olm.workflows.rehearsal.order import Order, Result

KEPT_HOURS = 8


def run_in_a_process(order: Order) -> Result:
    """It ends, and its sandbox with it, if we do before it has answered."""
    words = [*(ISOLATED if order.controllers else ()), *own_command(), "rehearsal"]
    child = subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True)
    assert child.stdin and child.stdout
    with child.stdin, child.stdout:
        child.stdin.write(pickle.dumps(order))
        child.stdin.flush()
        answer = child.stdout.read()
    if not answer:
        raise OlmError(f"the rehearsal's process ended with code {child.wait()}, and gave no result")
    result: Result = pickle.loads(answer)
    return result


def be_the_process(events: Events) -> NoReturn:
    from kubectl_olm.workflows.rehearsal.stage import rehearse

    order: Order = pickle.load(sys.stdin.buffer)
    is_kept = threading.Event()

    def end_with_the_parent() -> None:
        os.read(0, 1)
        if not is_kept.is_set():
            os.kill(os.getpid(), signal.SIGKILL)  # the sandbox has a watchdog of its own

    threading.Thread(target=end_with_the_parent, daemon=True).start()
    with ExitStack() as cleanup:
        try:
            result, sandbox = rehearse(order, cleanup, events)
        except Exception as problem:
            result = Result(findings=[Finding.of(as_error(problem))])
        else:
            if order.keep:
                is_kept.set()
                result = replace(result, kubeconfig=sandbox.control_plane.kubeconfig, process=os.getpid())
        if not is_kept.is_set():
            cleanup.close()
        sys.stdout.buffer.write(pickle.dumps(result))
        sys.stdout.buffer.flush()
        for descriptor in (1, 2):  # whoever reads these must see their end
            os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
        threading.Event().wait(KEPT_HOURS * 3600 * is_kept.is_set())
    os._exit(0)
