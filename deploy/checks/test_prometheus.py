import json
import re
import subprocess
from urllib.parse import quote

from harness import ROOT, Client, Server, free_port, running, until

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


def test_each_query_of_the_grafana_dashboard_finds_something_in_a_real_prometheus(tmp_path, app):
    panels = json.loads((ROOT / "deploy/grafana/hookshelf.json").read_text())["panels"]
    queries = [target["expr"].replace("$__rate_interval", "1m").replace("$endpoint", ".*") for panel in panels for target in panel["targets"]]
    prometheus = Client(free_port())
    with Server(tmp_path) as server:
        scraping = {"job_name": "hookshelf", "scrape_interval": "200ms", "static_configs": [{"targets": [f"127.0.0.1:{server.port}"]}]}
        (tmp_path / "prometheus.yml").write_text(json.dumps({"scrape_configs": [scraping]}))
        server.finished(server.deliver(server.endpoint(forwardUrl=app.url), b"x"))
        flags = ["--config.file=prometheus.yml", "--storage.tsdb.path=series", f"--web.listen-address=127.0.0.1:{prometheus.port}", "--log.level=error"]
        with running(["prometheus", *flags], prometheus.port, cwd=tmp_path):
            until(lambda: prometheus.open("/-/ready").status == 200)
            for query in queries:
                until(lambda: prometheus.get(f"/api/v1/query?query={quote(query)}")["data"]["result"])
