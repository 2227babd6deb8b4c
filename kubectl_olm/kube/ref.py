"""The identity of an object."""

from dataclasses import dataclass, field

from kubectl_olm.kube.objects import Obj, name_of, namespace_of, owners_of


@dataclass(frozen=True, order=True)
class Ref:
    """Two API versions of one object are the same object, so the version is not compared."""

    kind: str
    namespace: str
    name: str
    group: str
    version: str = field(compare=False)

    @classmethod
    def make(cls, api_version: str, kind: str, name: str, namespace: str = "") -> "Ref":
        group, _, version = api_version.rpartition("/")
        return cls(kind, namespace, name, group, version)

    @classmethod
    def of(cls, obj: Obj) -> "Ref":
        return cls.make(obj["apiVersion"], obj["kind"], name_of(obj), namespace_of(obj))

    @classmethod
    def from_document(cls, document: Obj) -> "Ref":
        namespace = document.get("namespace", "")
        return cls.make(document["apiVersion"], document["kind"], document["name"], namespace)

    def document(self) -> Obj:
        where = {"namespace": self.namespace} if self.namespace else {}
        return {"apiVersion": self.api_version, "kind": self.kind, **where, "name": self.name}

    def bare_object(self, **metadata: object) -> Obj:
        where = {"namespace": self.namespace} if self.namespace else {}
        identity = {**where, "name": self.name}
        return {"apiVersion": self.api_version, "kind": self.kind, "metadata": identity | metadata}

    @property
    def api_version(self) -> str:
        return f"{self.group}/{self.version}" if self.group else self.version

    @property
    def is_built_in(self) -> bool:
        return "." not in self.group or self.group.endswith(".k8s.io")

    @property
    def path(self) -> str:
        return f"{self.namespace}/{self.name}" if self.namespace else self.name

    def __str__(self) -> str:
        return f"{self.kind} {self.path}"


def owner_refs(obj: Obj) -> list[Ref]:
    """A reference does not say whether its owner has a namespace, so each is taken to share the object's."""
    return [
        Ref.make(each["apiVersion"], each["kind"], each["name"], namespace_of(obj)) for each in owners_of(obj)
    ]
