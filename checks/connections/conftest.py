"""nginx and tinyproxy on loopback, with certificates made as their tutorials make them."""

import subprocess
from collections.abc import Iterator
from pathlib import Path

import pytest
from harness import free_port, running


@pytest.fixture(scope="session")
def pki(tmp_path_factory: pytest.TempPathFactory) -> Path:
    folder = tmp_path_factory.mktemp("pki")
    script = """
        new() { name=$1; shift; openssl req -newkey rsa:2048 -nodes -keyout $name.key "$@"; }
        sign() { name=$1; shift; openssl x509 -req -in $name.csr -CA ca.pem -CAkey ca.key -out $name.pem "$@"; }
        new own -x509 -subj /CN=localhost -out own.pem
        new ca -x509 -subj /CN=Private -out ca.pem
        new issued -subj /CN=app -out issued.csr && sign issued -extfile <(echo subjectAltName=DNS:localhost)
        new old -subj /CN=localhost -out old.csr && sign old
        new client -subj /CN=hookshelf -out client.csr && sign client
    """
    subprocess.run(["bash", "-ec", script], cwd=folder, check=True, capture_output=True)
    return folder


@pytest.fixture
def nginx(pki: Path, tmp_path: Path, app) -> Iterator[dict[str, str]]:
    """The URLs of three servers in front of the app."""
    ports = {name: free_port() for name in ["own", "issued", "old", "mutual"]}
    extras = {"mutual": f"ssl_verify_client on; ssl_client_certificate {pki}/ca.pem;"}
    servers = "".join(
        f"""server {{ listen 127.0.0.1:{port} ssl; {extras.get(name, "")}
            ssl_certificate {pki}/{name.replace("mutual", "issued")}.pem; ssl_certificate_key {pki}/{name.replace("mutual", "issued")}.key;
            location / {{ proxy_pass {app.url}; proxy_set_header Host $http_host; }} }}"""
        for name, port in ports.items()
    )
    (tmp_path / "nginx.conf").write_text(f"daemon off; pid {tmp_path}/pid; events {{}} http {{ access_log off; {servers} }}")
    with running(["nginx", "-c", tmp_path / "nginx.conf", "-e", tmp_path / "nginx.log"], ports["mutual"]):
        yield {name: f"https://localhost:{port}" for name, port in ports.items()}


class Proxy:
    def __init__(self, folder: Path) -> None:
        self.port, self.log = free_port(), folder / "proxy.log"
        self.url = f"http://hook:made-up@127.0.0.1:{self.port}"

    def requests(self) -> list[str]:
        return [line.split("): ", 1)[1] for line in self.log.read_text().splitlines() if "Request (file" in line]


@pytest.fixture
def proxy(tmp_path: Path) -> Iterator[Proxy]:
    proxy = Proxy(tmp_path)
    settings = f'Listen 127.0.0.1\nPort {proxy.port}\nBasicAuth hook made-up\nLogFile "{proxy.log}"\nLogLevel Connect\nTimeout 60\n'
    (tmp_path / "proxy.conf").write_text(settings)
    with running(["tinyproxy", "-d", "-c", tmp_path / "proxy.conf"], proxy.port):
        yield proxy
