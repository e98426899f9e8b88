import pytest

from tests.analysis.report.clinic import Clinic


@pytest.fixture(scope="session")
def clinic(tmp_path_factory):
    return Clinic(tmp_path_factory.mktemp("clinic"))
