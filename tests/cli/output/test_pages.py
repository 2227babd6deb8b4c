"""What goes into a ticket before a change, and after it."""

from tests.support import operators
from tests.support.bundles import catalog_text, series


def test_a_plan_and_its_run_as_pages(small):
    small.install("v0.25.0").kubectl("annotate", "namespace/olm", "note=[click](http://a.example) @all")
    page = small.olm("plan", "v0.31.0", "-o", "markdown", "--diff", "--show-values").out
    sections = [line for line in page.splitlines() if line.startswith("#")]
    assert sections[1:] == [
        f"## {each}" for each in ("What changes", "What restarts", "Risks", "Notes", "Rollback", "Next")
    ]
    assert [
        each
        for each in ("The pods of `packageserver`", "`[click](http://a.example)` `@all`")
        if each not in page
    ] == []

    progress = small.olm(
        "upgrade", "v0.31.0", "--yes", "--reason", "CHG-7\nby http://me:hunter2@a.example"
    ).err
    assert len([line for line in progress.splitlines() if line.startswith("  [")]) < 10
    small.olm("rollback", "--yes", "--reason=it was *slow*")
    (run,) = small.report("history").json["runs"]
    assert [each["reason"] for each in run["attempts"]] == [run["reason"], "it was *slow*"]
    assert "hunter2" not in small.kubectl("get", "configmaps", "-n=kubectl-olm", "-o=yaml")
    report = small.olm("history", "1", "-o", "markdown").out
    assert [
        each
        for each in ("**Reason:** CHG-7 by", "**Outcome:** rolled-back", "it was `*slow*`")
        if each not in report
    ] == []


def test_an_operators_plan_as_a_page(small, tmp_path):
    small.install("v0.31.0").add(*operators.Operator("pay").installed(), manager="olm")
    (tmp_path / "catalog.json").write_text(catalog_text(series("pay", "1.0.0", "1.1.0"), inline=True))
    page = small.olm(
        "operator", "plan", "pay", f"--read-catalog=operatorhubio-catalog={tmp_path}", "-o=markdown"
    ).out
    wanted = (
        "| 1.0.0 | 1.1.0 | stable | can be undone |",
        "The pods of `pay`",
        "operator rollback pay",
        "--to=1.1.0",
    )
    assert [each for each in wanted if each not in page] == []
