"""A real systemd, in the image from `deploy/checks/stand-ins`."""

import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from harness import until

# systemd needs to make mounts and cgroups, both in namespaces of its own. The container has no network.
CONTAINER = "--network none --cgroupns private --cap-add SYS_ADMIN --tmpfs /run --env container=docker".split()
# Docker lets any user take any port, and a host does not.
PORTS = ["--sysctl", "net.ipv4.ip_unprivileged_port_start=1024"]
BOOT = "umount -R /sys/fs/cgroup && mount -t cgroup2 none /sys/fs/cgroup && exec /lib/systemd/systemd"


@contextmanager
def systemd_host(*files: Path) -> Iterator[Callable[..., str]]:
    """Gives a function that runs a script there. The files are in /root."""
    command = ["docker", "run", "--detach", *CONTAINER, *PORTS, "hookshelf-stand-in:run", "sh", "-c", BOOT]
    container = subprocess.check_output(command, text=True).strip()

    def shell(script: str, check: bool = True) -> str:
        command = ["docker", "exec", "--workdir", "/root", container, "bash", "-ec", script]
        result = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        assert not (check and result.returncode), result.stdout
        return result.stdout

    try:
        for path in files:
            subprocess.run(["docker", "cp", path, f"{container}:/root/"], check=True)
        until(lambda: shell("systemctl is-system-running", check=False).strip() in ["running", "degraded"])
        yield shell
    finally:
        print(shell("journalctl -n 40 -u 'hookshelf*'", check=False))
        subprocess.run(["docker", "rm", "--force", container], check=True)
