import re

from kubectl_olm.base.codes import OVERRIDABLE, Code
from kubectl_olm.cli.main import COMMANDS
from tests.support.environment import ROOT

FINDINGS = (ROOT / "docs/findings.md").read_text()


def test_the_finding_codes_are_those_of_the_source():
    source = "".join(path.read_text() for path in (ROOT / "kubectl_olm").rglob("*.py"))
    documented = {
        code for row in FINDINGS.split("\n| ")[1:] for code in re.findall(r"`(.+?)`", row.split("|")[0])
    }
    assert documented == set(Code)
    assert [code for code in Code if f"Code.{code.name}" not in source] == []
    assert tuple(re.findall(r"`([a-z-]+)` \*", FINDINGS)) == OVERRIDABLE


def test_every_command_is_in_the_manual():
    manual = (ROOT / "docs/commands.md").read_text()
    assert [name for name in COMMANDS if f"`{name}" not in manual] == []


def test_every_link_leads_somewhere():
    pages = [*ROOT.glob("*.md"), *(ROOT / "docs").glob("*.md")]
    links = [
        page.parent / link for page in pages for link in re.findall(r"\]\((?!http)([^)#]+)", page.read_text())
    ]
    assert links
    assert [link for link in links if not link.exists()] == []


def test_every_file_that_the_architecture_names_exists():
    named = re.findall(r"`([\w/]+\.(?:py|toml))`", (ROOT / "docs/architecture.md").read_text())
    files = [
        str(path) for folder in ("kubectl_olm", "tests", "scripts") for path in (ROOT / folder).rglob("*")
    ]
    assert len(named) > 15
    assert [name for name in named if not any(path.endswith(f"/{name}") for path in files)] == []
