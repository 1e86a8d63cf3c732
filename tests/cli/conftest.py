import pytest
from typer.testing import CliRunner

from impugan.cli import app


@pytest.fixture(scope="session")
def run():
    """Run the command, and check its exit code and that it ended without a traceback."""

    def run(*arguments, code=0, stdin=None):
        result = CliRunner().invoke(app, list(map(str, arguments)), input=stdin, catch_exceptions=False)
        assert result.exit_code == code, result.output
        return result

    return run


@pytest.fixture(scope="session")
def cohort_file(run, tmp_path_factory):
    path = tmp_path_factory.mktemp("cohort") / "cohort.csv"
    run("example", "-n", 150, "-o", path)
    return path


@pytest.fixture(scope="session")
def model_file(run, cohort_file):
    path = cohort_file.with_name("model.impugan")
    run("fit", cohort_file, "-o", path, "--effort", "fast")
    return path
