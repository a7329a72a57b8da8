from typing import NamedTuple

import pytest


class Ran(NamedTuple):
    code: int
    out: str
    err: str


@pytest.fixture
def command(capsys, monkeypatch, tmp_path):
    """Runs `lumipiv WORDS` in this process, in the test's own folder."""
    from lumipiv.cli import main

    monkeypatch.chdir(tmp_path)

    def run(*words):
        capsys.readouterr()
        return Ran(main([str(word) for word in words]), *capsys.readouterr())

    return run


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """A real server with its defaults, and one root, `server.root`."""
    from servers import Server

    folder = tmp_path_factory.mktemp("server")
    (folder / "root").mkdir()
    with Server(folder, "--root", folder / "root") as running:
        running.root = folder / "root"
        yield running


@pytest.fixture
def client(server):
    from lumipiv import Client

    with Client(server.address) as connected:
        yield connected
