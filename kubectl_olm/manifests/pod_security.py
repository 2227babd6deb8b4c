"""The Pod Security Standards, judged here because asking the API server takes write access."""

from collections.abc import Iterator

from kubectl_olm.kube.objects import Obj, containers, dig, labels_of, list_at, map_at

ENFORCE = "pod-security.kubernetes.io/enforce"
LEVELS = ("privileged", "baseline", "restricted")
_BASELINE_CAPABILITIES = {
    *("AUDIT_WRITE", "CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "KILL", "MKNOD"),
    *("NET_BIND_SERVICE", "SETFCAP", "SETGID", "SETPCAP", "SETUID", "SYS_CHROOT"),
}
_SAFE_SYSCTLS = (
    *("kernel.shm_rmid_forced", "net.ipv4.ip_local_port_range", "net.ipv4.ip_unprivileged_port_start"),
    *("net.ipv4.tcp_syncookies", "net.ipv4.ping_group_range", "net.ipv4.ip_local_reserved_ports"),
    *("net.ipv4.tcp_keepalive_", "net.ipv4.tcp_fin_timeout", "net.ipv4.tcp_rmem", "net.ipv4.tcp_wmem"),
)
_SELINUX_TYPES = (None, "", "container_t", "container_init_t", "container_kvm_t", "container_engine_t")
_RESTRICTED_VOLUMES = {
    *("name", "configMap", "csi", "downwardAPI", "emptyDir", "ephemeral", "image"),
    *("persistentVolumeClaim", "projected", "secret"),
}


def level_of(namespace: Obj | None) -> str:
    level = labels_of(namespace).get(ENFORCE)
    return level if level in LEVELS else LEVELS[0]


def violations(pod_spec: Obj, level: str) -> list[str]:
    checks = (_baseline, _restricted)[: LEVELS.index(level)]
    return list(dict.fromkeys(found for check in checks for found in check(pod_spec)))


def _baseline(pod: Obj) -> Iterator[str]:
    yield from (field for field in ("hostNetwork", "hostPID", "hostIPC") if pod.get(field))
    if any("hostPath" in volume for volume in list_at(pod, "volumes")):
        yield "hostPath volume"
    if any(port.get("hostPort") for each in containers(pod) for port in list_at(each, "ports")):
        yield "hostPort"
    for context in (map_at(each, "securityContext") for each in (pod, *containers(pod))):
        linux = map_at(context, "seLinuxOptions")
        has_selinux_identity = linux.get("user") or linux.get("role")
        sysctls = (each["name"] for each in list_at(context, "sysctls"))
        faults = {
            "privileged": context.get("privileged") or dig(context, "windowsOptions", "hostProcess"),
            "added capabilities": set(list_at(context, "capabilities", "add")) - _BASELINE_CAPABILITIES,
            "procMount": context.get("procMount", "Default") != "Default",
            "seccompProfile": dig(context, "seccompProfile", "type") == "Unconfined",
            "appArmorProfile": dig(context, "appArmorProfile", "type") == "Unconfined",
            "seLinuxOptions": has_selinux_identity or linux.get("type") not in _SELINUX_TYPES,
            "sysctls": any(not name.startswith(_SAFE_SYSCTLS) for name in sysctls),
        }
        yield from (name for name, fault in faults.items() if fault)


def _restricted(pod: Obj) -> Iterator[str]:
    if any(volume.keys() - _RESTRICTED_VOLUMES for volume in list_at(pod, "volumes")):
        yield "volume types"
    for container in containers(pod):
        context = map_at(pod, "securityContext") | map_at(container, "securityContext")
        added = set(list_at(context, "capabilities", "add")) - {"NET_BIND_SERVICE"}
        faults = {
            "allowPrivilegeEscalation": context.get("allowPrivilegeEscalation") is not False,
            "runAsNonRoot": context.get("runAsNonRoot") is not True or context.get("runAsUser") == 0,
            "seccompProfile": dig(context, "seccompProfile", "type") not in ("RuntimeDefault", "Localhost"),
            "capabilities": added or "ALL" not in list_at(context, "capabilities", "drop"),
        }
        yield from (name for name, fault in faults.items() if fault)
