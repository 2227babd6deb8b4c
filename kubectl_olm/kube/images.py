"""The parts of a container image reference."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Image:
    repository: str
    suffix: str  # ":tag", "@sha256:...", both, or nothing

    @classmethod
    def parse(cls, text: str) -> "Image":
        name = text.partition("@")[0]
        repository = name.rpartition(":")[0] if ":" in name.rpartition("/")[2] else name
        return cls(repository, text[len(repository) :])

    @property
    def tag(self) -> str:
        return self.suffix.partition("@")[0].removeprefix(":")

    @property
    def digest(self) -> str:
        return self.suffix.partition("@sha256:")[2]

    def same_build(self, other: "Image") -> bool:
        """Ignores the registry, which mirrors and admission webhooks rewrite."""
        return self.digest == other.digest if self.digest and other.digest else self.tag == other.tag != ""

    def __str__(self) -> str:
        return self.repository + self.suffix
