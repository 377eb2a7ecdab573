import re
import subprocess

from harness import ROOT, Server

RULES = ROOT / "deploy/prometheus"


def test_the_alerts_fire_when_they_should():
    subprocess.run(["promtool", "check", "rules", RULES / "alerts.yml"], check=True)
    subprocess.run(["promtool", "test", "rules", RULES / "alerts.test.yml"], check=True)


def test_the_metrics_pass_promtool_and_have_all_that_the_alerts_read(tmp_path, app):
    with Server(tmp_path, SPOOL_PATH="spool") as server:
        server.finished(server.deliver(server.endpoint(name='a "b" \\', forwardUrl=app.url), b"x"))
        with server.open("/metrics") as response:
            metrics = response.read().decode()
    subprocess.run(["promtool", "check", "metrics"], input=metrics, text=True, check=True)
    served = set(re.findall(r"^hookshelf_\w+", metrics, re.MULTILINE))
    assert set(re.findall(r"hookshelf_\w+", (RULES / "alerts.yml").read_text())) <= served
