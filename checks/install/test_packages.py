"""The tarball and the Debian package. Their C is compiled again, so this comes after the other installs."""

import os
import re
import shutil
import subprocess
import tarfile
from pathlib import Path

import pytest
from harness import BINARY, ROOT, Server, until
from systemd_host import systemd_host

UNITS = "hookshelf-receiver hookshelf-forwarder@1"
AS_ADMIN = "set -a; . /etc/hookshelf/hookshelf.env; "


@pytest.fixture(scope="module")
def dist(tmp_path_factory):
    folder, target = tmp_path_factory.mktemp("dist"), BINARY.parent.parent
    variables = {"PROFILE": "dev", "CARGO_BUILD_BUILD_DIR": str(target), "CARGO_TARGET_DIR": str(target / "installs")}
    subprocess.run([ROOT / "deploy/package", folder], check=True, env=os.environ | variables)
    subprocess.run("sha256sum --check SHA256SUMS-*", shell=True, cwd=folder, check=True)
    return folder


def test_the_tarball_relays_and_transforms_on_glibc_2_28(dist, tmp_path, app):
    with tarfile.open(next(dist.glob("*.tar.gz"))) as tarball:
        tarball.extractall(tmp_path, filter="data")
    binary = next(tmp_path.glob("*/hookshelf"))
    old = next(Path(shutil.which("patchelf")).parents[1].glob("*/sysroot/lib64/ld-2.28.so"))
    subprocess.run(["patchelf", "--set-interpreter", old, "--force-rpath", "--set-rpath", old.parent, binary], check=True)
    with Server(tmp_path, binary) as server:
        assert "libc-2.28.so" in Path(f"/proc/{server.process.pid}/maps").read_text()
        server.attempt(url=app.url, transform="function handler(webhook) { webhook.body = String(2 ** 0.5); return webhook }")
    assert app.seen[0].body.startswith(b"1.414")


def test_the_package_installs_upgrades_and_goes_and_the_data_stays(dist):
    deb = next(dist.glob("*.deb"))
    listing = subprocess.check_output(["dpkg-deb", "--contents", deb], text=True)
    assert all(name in listing for name in ["man1/hookshelf.1.gz", "man1/hookshelf-apply.1.gz", "completions/hookshelf"])
    install, set_domain = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/guides/production.md").read_text().replace("sudo ", ""), re.S)[:2]
    with systemd_host(deb) as shell:

        def endpoints():
            return until(lambda: "shop" in shell(AS_ADMIN + "hookshelf endpoints list", check=False))

        shell(install.replace("apt install", "dpkg --install"))
        until(lambda: "/in/" in shell(AS_ADMIN + "hookshelf endpoints add shop", check=False))
        # The authority is one that nothing listens at.
        shell("echo HOOKSHELF_ACME_DIRECTORY=https://localhost:1 >>/etc/hookshelf/hookshelf.env\n" + set_domain)
        until(lambda: "cannot be used" in shell(AS_ADMIN + "hookshelf status", check=False))
        assert "https://hooks.example.com/in/" in shell(AS_ADMIN + "exec 3<>/dev/tcp/127.0.0.1/443; hookshelf endpoints show shop")

        settings, before = shell("cat /etc/hookshelf/hookshelf.env"), shell(f"systemctl show --value -p MainPID {UNITS}").split()
        shell(f"dpkg-deb -R {deb.name} next; sed -i '/^Version/s/$/.1/' next/DEBIAN/control; dpkg-deb -Znone -b next; dpkg -i next.deb")
        after = shell(f"systemctl show --value -p MainPID {UNITS}").split()
        assert endpoints() and not set(after) & {"0", *before} and shell("cat /etc/hookshelf/hookshelf.env") == settings

        shell("dpkg --remove hookshelf")
        assert shell(f"systemctl is-active {UNITS}", check=False).split() == ["inactive"] * 2
        assert shell("find /etc/systemd /usr/bin -name 'hookshelf*' ! -type d") == ""
        shell("dpkg -i next.deb")
        assert endpoints() and shell("systemctl is-enabled hookshelf.target") == "enabled\n"
        shell("dpkg --purge hookshelf; test -s /var/lib/hookshelf/hookshelf.sqlite")
