import os
import signal
import textwrap

import httpx2
from helpers import start_moot

WATCH = """
    import sys, traceback

    def watch(event, arguments):
        if event in ("socket.connect", "socket.getaddrinfo", "socket.gethostbyname", "socket.sendto"):
            open({log!r}, "a").write(f"{{event}} {{arguments}} {{traceback.format_stack()}}\\n")
            raise OSError("no connection is allowed")

    sys.addaudithook(watch)
    open({log!r}, "a").write("watching\\n")
"""


def test_with_local_models_nothing_opens_a_connection(moot, trained, tmp_path):
    """The base is named as on the Hub and lies in its cache, and no offline switch is set."""
    cached = tmp_path / "hub" / "models--maker--tiny"
    (cached / "refs").mkdir(parents=True)
    (cached / "refs" / "main").write_text("0" * 40)
    (cached / "snapshots").mkdir()
    (cached / "snapshots" / ("0" * 40)).symlink_to(trained.config.student.base)
    (tmp_path / "sitecustomize.py").write_text(textwrap.dedent(WATCH.format(log=str(tmp_path / "log"))))
    environment = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
    environment |= {"PYTHONPATH": str(tmp_path), "HF_HUB_CACHE": str(tmp_path / "hub")}
    named = ("--set", "student.base=maker/tiny")
    for command in (
        ["train", "--set", "training.epochs=0.5", "--set", "training.later_epochs=0.4"],
        ["eval"],
        ["ask", "Why?", "--set", "engine.four_bit=true"],
    ):
        process = start_moot(*command, *named, env=environment)
        assert "Traceback" not in process.communicate()[1]
        assert process.returncode == 0
    server = start_moot("serve", "--port", 0, *named, env=environment)
    url = next(line for line in server.stderr if "Serving" in line).split(" at ")[1].split("/v1")[0]
    assert httpx2.post(f"{url}/debates", json={"question": "How?"}, timeout=60).json()["status"] == "complete"
    server.send_signal(signal.SIGINT)
    server.communicate()
    assert (tmp_path / "log").read_text().splitlines() == ["watching"] * 4
