import pytest

from tests.support.teams import simulated_teams


@pytest.fixture
def teams(memory, tmp_path):
    with simulated_teams(memory, tmp_path) as make_team:
        yield make_team
