import pytest

from kubectl_olm.cli.output.console import Console

ROWS = [("NAME", "BY", "FILE", "RESULT"), ("etcd", "admin", "team/etcd.yaml", "upgraded")]


@pytest.mark.parametrize(
    ("width", "header"),
    [(None, "NAME BY FILE RESULT"), (37, "NAME BY FILE RESULT"), (36, "NAME BY RESULT"), (20, "NAME RESULT")],
)
def test_a_narrow_terminal_loses_spare_columns_in_order(monkeypatch, capsys, width, header):
    monkeypatch.setattr(Console, "width", width)
    Console().table(ROWS, spare=["FILE", "BY"])
    first, second = capsys.readouterr().out.splitlines()
    assert (first.split(), second.split()[-1]) == (header.split(), "upgraded")
