"""Kubeconfigs with many contexts."""

import json

from kubectl_olm.sandbox.processes import free_ports


def entry_of(kubeconfig, **changes):
    """The cluster and the user of a sandbox's kubeconfig."""
    config = json.loads(kubeconfig.read_text())
    return {"cluster": config["clusters"][0]["cluster"], "user": config["users"][0]["user"]} | changes


def dead_entry():
    return {"cluster": {"server": f"https://127.0.0.1:{free_ports(1)[0]}"}, "user": {}}


def write_fleet(path, entries):
    config = {
        f"{part}s": [{"name": name, part: each[part]} for name, each in entries.items()]
        for part in ("cluster", "user")
    }
    config["contexts"] = [{"name": name, "context": {"cluster": name, "user": name}} for name in entries]
    path.write_text(json.dumps(config))
    return path


def states(result):
    return {each["context"]: (each["state"], each["version"]) for each in result.json["clusters"]}
