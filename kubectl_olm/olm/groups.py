"""An OperatorGroup's target namespaces, and the install modes that they require."""

from kubectl_olm.kube.objects import Obj, dig, list_at, namespace_of


def targets_of(group: Obj) -> list[str]:
    """[""] stands for all namespaces."""
    selected = list_at(group, "status", "namespaces") if dig(group, "spec", "selector") else [""]
    return list_at(group, "spec", "targetNamespaces") or selected


def modes_needed_by(group: Obj) -> set[str]:
    targets = targets_of(group)
    if not targets:
        return {"no namespace"}
    if targets == [""]:
        return {"AllNamespaces"}
    own = {"OwnNamespace"} if namespace_of(group) in targets else set()
    return own | {"MultiNamespace"} if len(targets) > 1 else own or {"SingleNamespace"}


def install_modes(spec: Obj) -> tuple[str, ...]:
    return tuple(str(mode.get("type")) for mode in list_at(spec, "installModes") if dig(mode, "supported"))


def blames_its_group(status: Obj) -> bool:
    """A CSV's status names its OperatorGroup as the cause, which may have been fixed since."""
    return status.get("reason") in ("NoOperatorGroup", "TooManyOperatorGroups", "UnsupportedOperatorGroup")
