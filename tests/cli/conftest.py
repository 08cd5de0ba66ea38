import sys

import pytest
from click.testing import CliRunner

from inlier.cli import group


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Run `inlier ...` in an empty folder and check its status. An error that is not handled fails the test."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0, stdin=None):
        arguments = [str(argument) for argument in arguments]
        monkeypatch.setattr(sys, "argv", ["inlier", *arguments])
        result = CliRunner().invoke(group, arguments, input=stdin, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return run
