"""The manifests, against Kubernetes' schema. No cluster runs them."""

import subprocess

import yaml
from harness import ROOT, Server

MANIFESTS = ROOT / "deploy/kubernetes/hookshelf.yaml"


def test_the_manifests_fit_the_schema():
    subprocess.run(["kubernetes-validate", "--strict", MANIFESTS], check=True)


def test_a_receiver_takes_their_settings_and_serves_their_probes(tmp_path, capfd):
    settings, receiver, *_ = yaml.safe_load_all(MANIFESTS.read_text())
    shipped = {name.removeprefix("HOOKSHELF_"): value for name, value in settings["data"].items()}
    (container,) = receiver["spec"]["template"]["spec"]["containers"]
    with Server(tmp_path, **shipped | {"INGEST_PORT": "0", "DRAIN_MS": "0"}) as server:
        for probe in ["readinessProbe", "livenessProbe"]:
            assert server.get(container[probe]["httpGet"]["path"])["status"] == "ok"
    assert '"warn"' not in capfd.readouterr().err
