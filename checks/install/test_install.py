"""Installs hookshelf outside the checkout, and uses each install."""

import os
import subprocess
import tarfile

import pytest
from harness import BINARY, ROOT, Server

# Debug builds that share the checkout's intermediate files keep this quick, and leave its binary alone.
TARGET = BINARY.parent.parent / "installs"
FOLDERS = {"CARGO_BUILD_BUILD_DIR": str(TARGET.parent), "CARGO_TARGET_DIR": str(TARGET)}
LIBRARIES = [f"hookshelf-{folder.name}" for folder in [*ROOT.glob("shared/*"), ROOT / "receiver", ROOT / "forwarder"]]


def cargo(*args, cwd):
    subprocess.run(["cargo", *args], cwd=cwd, check=True, env=os.environ | FOLDERS)


def from_checkout(folder):
    """The README's command."""
    return ["--locked", "--path", ROOT]


def from_git(folder):
    return ["--git", ROOT.as_uri(), "--locked"]


def from_packages(folder):
    cargo("package", "--workspace", "--locked", "--no-verify", "--allow-dirty", cwd=ROOT)
    unpacked = {}
    for name in ["hookshelf", *LIBRARIES]:
        with tarfile.open(max((TARGET / "package").glob(f"{name}-[0-9]*.crate"), key=os.path.getmtime)) as crate:
            crate.extractall(folder, filter="data")
            unpacked[name] = folder / crate.getnames()[0].split("/")[0]
    patches = [f"--config=patch.crates-io.{name}.path='{unpacked[name]}'" for name in LIBRARIES]
    # An update of only the patched crates keeps the packaged lock file's other versions.
    cargo("update", "--workspace", *patches, cwd=unpacked["hookshelf"])
    return ["--path", unpacked["hookshelf"], "--locked", *patches]


@pytest.mark.parametrize("source", [from_checkout, from_git, from_packages])
def test_an_install_relays_and_serves_the_dashboard(source, tmp_path, app):
    cargo("install", "--debug", "--root", tmp_path / "root", *source(tmp_path), cwd=tmp_path)
    (tmp_path / "run").mkdir()
    with Server(tmp_path / "run", tmp_path / "root/bin/hookshelf") as server:
        assert server.finished(server.deliver(server.endpoint(forwardUrl=app.url), b"\xff"))["status"] == "delivered"
        assert app.seen[0].body == b"\xff"
        server.finished(server.deliver(server.endpoint(), b"to be erased"))
        assert server.call("POST", "/api/erase", {"search": "erased"})["erased"] == 1
        for file in ["index.html", "views/list/list.js"]:
            with server.open(f"/{file}") as response:
                assert response.read() == (ROOT / "public" / file).read_bytes()
