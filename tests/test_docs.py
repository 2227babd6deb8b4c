import re

from kubectl_olm.base.codes import OVERRIDABLE, Code
from kubectl_olm.cli.main import COMMANDS
from tests.support.environment import ROOT

FINDINGS = (ROOT / "docs/findings.md").read_text()
# Not the changelog, which may name what is gone.
PAGES = [page for page in (*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")) if page.name != "CHANGELOG.md"]
CODE = ("kubectl_olm", "tests", "scripts", "benchmarks")


def in_the_docs(pattern):
    return sorted({found for page in PAGES for found in re.findall(pattern, page.read_text())})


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


def anchors_of(page):
    headings = re.findall(r"^#+ (.+)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_every_link_leads_somewhere():
    links = [
        (page.parent / path if path else page, anchor)
        for page in (*PAGES, ROOT / "CHANGELOG.md")
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text())
    ]
    assert links
    assert [path for path, _ in links if not path.exists()] == []
    assert [
        f"{path.name}#{anchor}" for path, anchor in links if anchor and anchor not in anchors_of(path)
    ] == []


def test_every_file_that_the_docs_name_exists():
    named = in_the_docs(r"`([\w/]+\.(?:py|toml)|(?:kubectl_olm|tests|scripts)/[\w/]+)`")
    paths = [*ROOT.glob("*"), *(path for folder in CODE for path in (ROOT / folder).rglob("*"))]
    listing = "".join(f"{path}\n" for path in paths)
    assert len(named) > 15
    assert [name for name in named if f"/{name.rstrip('/')}\n" not in listing] == []


def test_every_identifier_and_make_target_that_the_docs_name_exists():
    files = [ROOT / "Makefile", *(path for folder in CODE for path in (ROOT / folder).rglob("*.py"))]
    words = set(re.findall(r"\w+", "".join(path.read_text() for path in files)))
    words |= {path.name for path in ROOT.iterdir()}
    named = in_the_docs(r"`((?:[A-Z][a-z]\w*|[a-z]+_\w+)(?:\.\w+)*)(?:\(\))?`")
    assert named
    assert [name for name in named if not name.endswith(".py") and not words >= set(name.split("."))] == []
    targets = re.search(r"\.PHONY:(.*)", files[0].read_text())[1].split()
    assert [name for name in in_the_docs(r"`make ([a-z-]+)") if name not in targets] == []
