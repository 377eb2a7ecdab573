"""The manifests, on a real API server. It has no node, so no pod runs."""

import os
import subprocess

import pytest
import requests
import yaml
from harness import ROOT, Server, free_port, running, until

MANIFESTS = ROOT / "deploy/kubernetes/hookshelf.yaml"


@pytest.fixture
def cluster(tmp_path):
    """A function that calls its API."""
    store, peer, port = (free_port() for _ in range(3))
    (tmp_path / "tokens").write_text("made-up,admin,1,system:masters\n")
    subprocess.run(["openssl", "genrsa", "-out", tmp_path / "key", "2048"], check=True)
    etcd = f"""etcd --data-dir etcd --log-level error --unsafe-no-fsync --listen-peer-urls http://127.0.0.1:{peer}
        --listen-client-urls http://127.0.0.1:{store} --advertise-client-urls http://127.0.0.1:{store}"""
    api = f"""kube-apiserver --etcd-servers http://127.0.0.1:{store} --bind-address 127.0.0.1 --secure-port {port} --cert-dir .
        --advertise-address 127.0.0.1 --endpoint-reconciler-type none --token-auth-file tokens --service-cluster-ip-range 10.0.0.0/24
        --service-account-issuer https://localhost --service-account-key-file key --service-account-signing-key-file key"""
    with open(tmp_path / "log", "w") as log, running(etcd.split(), store, cwd=tmp_path), running(api.split(), port, cwd=tmp_path, stderr=log):
        session = requests.Session()
        session.trust_env, session.verify, session.headers["Authorization"] = False, os.fspath(tmp_path / "apiserver.crt"), "Bearer made-up"

        def call(method, path, **options):
            return session.request(method, f"https://127.0.0.1:{port}{path}", timeout=60, **options)

        until(lambda: call("GET", "/readyz").ok, patience=120)
        yield call


def test_the_api_server_takes_the_manifests_in_a_restricted_namespace(cluster):
    strict = {"metadata": {"name": "hooks", "labels": {"pod-security.kubernetes.io/warn": "restricted"}}}
    assert cluster("POST", "/api/v1/namespaces", json=strict).ok
    for status in [201, 200]:
        for manifest in yaml.safe_load_all(MANIFESTS.read_text()):
            group = "api" if manifest["apiVersion"] == "v1" else "apis"
            path = f"/{group}/{manifest['apiVersion']}/namespaces/hooks/{manifest['kind'].lower()}s/{manifest['metadata']['name']}"
            options = {"params": {"fieldManager": "check", "fieldValidation": "Strict"}, "headers": {"Content-Type": "application/apply-patch+yaml"}}
            response = cluster("PATCH", path, data=yaml.dump(manifest), **options)
            assert (response.status_code, response.headers.get("Warning")) == (status, None), response.text


def test_a_receiver_takes_their_settings_and_serves_their_probes(tmp_path, capfd):
    settings, receiver, *_ = yaml.safe_load_all(MANIFESTS.read_text())
    shipped = {name.removeprefix("HOOKSHELF_"): value for name, value in settings["data"].items()}
    (container,) = receiver["spec"]["template"]["spec"]["containers"]
    with Server(tmp_path, **shipped | {"INGEST_PORT": "0", "DRAIN_MS": "0"}) as server:
        for probe in ["readinessProbe", "livenessProbe"]:
            assert server.get(container[probe]["httpGet"]["path"])["status"] == "ok"
    assert '"warn"' not in capfd.readouterr().err
