import socket

import pytest

from lumipiv import LumipivError
from lumipiv_services.config import load_config
from lumipiv_services.jobs.files import in_roots
from lumipiv_services.storage import Storage


def test_a_file_as_people_save_it_is_read_and_flags_take_its_place(tmp_path):
    (tmp_path / "data").mkdir()
    text = 'Port = 1\r\nPage-Port = 5\r\nroots = "data"\r\nservices = "Jobs; inference"\r\n[Inference]\r\ncpus = 2\r\n'
    (tmp_path / "server.toml").write_bytes(text.encode("utf-8-sig"))
    config = load_config(str(tmp_path / "server.toml"), {"port": 2, "page_port": None})
    assert (config.port, config.page_port, config.inference.cpus) == (2, 5, 2)
    assert (config.roots, config.services) == ((tmp_path / "data",), ("jobs", "inference"))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('host = "0.0.0.0"', "needs a token and TLS"),
        ('host = ""\ntoken_file = "token"', "needs a token and TLS"),
        ('host = "::"\ncert = "token"\nkey = "token"', "needs a token and TLS"),
        ('cert = "token"', "both --cert and --key"),
        ('cert = "token"\nkey = "token"', "must be a PEM certificate"),
        ('token_file = "server.toml"', "a token is 16 to"),
        ("prot = 1", "Did you mean 'port'"),
        ("[inference]\nmax_replica = 1", "inference: unknown setting 'max_replica'"),
        ("[inference]\nmin_replicas = 3\nmax_replicas = 2", "more than max_replicas"),
        ("[inference]\ncpus = 0,5", "not TOML"),
        ('services = ["infer"]', "Did you mean 'inference'"),
        ('roots = ["absent"]', "is not a folder"),
        ("port = 70000", "port: should be less"),
    ],
)
def test_unsafe_or_mistaken_settings_are_refused(tmp_path, text, cause):
    (tmp_path / "token").write_text("0123456789abcdef")
    (tmp_path / "server.toml").write_text(text)
    with pytest.raises(LumipivError, match=cause):
        load_config(str(tmp_path / "server.toml"), {})


def test_by_default_a_job_can_name_no_file_on_the_server(tmp_path):
    with pytest.raises(LumipivError, match="has no roots"):
        in_roots(f"server:{tmp_path}", load_config(None, {}).roots)


def test_training_brings_the_services_that_it_needs():
    assert set(load_config(None, {"services": "training"}).services) == {"training", "flow", "synthesis", "jobs"}


def test_a_port_or_a_storage_in_use_is_named_before_ray_starts(tmp_path):
    from servers import Server

    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(AssertionError, match=r"in use.*--port"):
        Server(tmp_path, "--port", taken.getsockname()[1])
    with Storage(str(tmp_path / "storage")).claimed(), pytest.raises(AssertionError, match="another server keeps"):
        Server(tmp_path)
