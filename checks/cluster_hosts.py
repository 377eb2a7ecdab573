"""A cluster in network namespaces: PostgreSQL and a standby, the shipped HAProxy, two receivers, three forwarders."""

import os
import signal
import subprocess
from contextlib import ExitStack, suppress
from pathlib import Path

from harness import BINARY, ROOT, Client, until
from postgres_server import PASSWORD, Postgres

# From the block that is set aside for tests of networks.
NETWORK = "198.18.77"
HERE = f"{NETWORK}.1"
TOKEN = "made-up-token-for-the-checks"
SETTINGS = {
    "HOST": "0.0.0.0",
    "INGEST_PORT": "3001",
    "ADMIN_TOKEN": TOKEN,
    "DRAIN_MS": "4000",
    "LEASE_MS": "4000",
    "FORWARD_TIMEOUT_MS": "2000",
}


def ip(words: str) -> None:
    subprocess.run(["ip", *words.split()], check=True)


class Host:
    def __init__(self, name: str, number: int, switch: str, cleanup: ExitStack) -> None:
        self.name, self.address, self.switch, self.link = name, f"{NETWORK}.{number}", switch, f"port{number}"
        namespace = f"{switch}-{name}"
        self.prefix = ["ip", "netns", "exec", namespace]
        self.process: subprocess.Popen | None = None
        ip(f"netns add {namespace}")
        cleanup.callback(ip, f"netns delete {namespace}")
        cleanup.callback(self.stop, signal.SIGKILL)
        ip(f"-n {switch} link add {self.link} master bridge up type veth peer name eth0 netns {namespace}")
        ip(f"-n {namespace} address add {self.address}/24 dev eth0")
        ip(f"-n {namespace} link set eth0 up")
        ip(f"-n {namespace} link set lo up")

    def run(self, command: list, env: dict[str, str]) -> None:
        self.command = [*self.prefix, "env", "-i", *(f"{name}={value}" for name, value in env.items()), *command]
        self.start()

    def start(self) -> None:
        self.process = subprocess.Popen(self.command, stdout=subprocess.DEVNULL)

    def signal(self, number: int) -> None:
        assert self.process
        self.process.send_signal(number)

    def stop(self, number: int) -> int | None:
        if self.process:
            self.signal(number)
        return self.process and self.process.wait()

    def plug(self, is_in: bool) -> None:
        """Out of the bridge its packets vanish, and neither side is told."""
        ip(f"-n {self.switch} link set {self.link} {'master bridge' if is_in else 'nomaster'}")


def clock_off_by(offset: str) -> dict[str, str]:
    library = next(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"))
    return {"LD_PRELOAD": str(library), "FAKETIME": offset, "FAKETIME_DONT_FAKE_MONOTONIC": "1"}


class Cluster:
    """The second receiver's clock is an hour fast. So is one forwarder's, and another's is an hour slow."""

    def __init__(self, cleanup: ExitStack) -> None:
        switch = f"hookshelf-{os.getpid()}"
        ip(f"netns add {switch}")
        cleanup.callback(ip, f"netns delete {switch}")
        ip(f"-n {switch} link add bridge up type bridge")
        ip(f"-n {switch} link add port1 master bridge up type veth peer name hs{os.getpid()} netns {os.getpid()}")
        cleanup.callback(ip, f"link delete hs{os.getpid()}")
        ip(f"address add {HERE}/24 dev hs{os.getpid()}")
        ip(f"link set hs{os.getpid()} up")
        names = "primary standby balancer receiver-1 receiver-2 forwarder-1 forwarder-2 forwarder-3".split()
        hosts = [Host(name, number, switch, cleanup) for number, name in enumerate(names, 10)]
        self.primary, self.balancer, self.receivers, self.forwarders = hosts[0], hosts[2], hosts[3:5], hosts[5:]
        self.database, self.standby = (cleanup.enter_context(Postgres(it.address, 5432, it.prefix)) for it in hosts[:2])
        self.standby.follow(self.database.create())

        url = f"postgres://hookshelf:{PASSWORD}@{hosts[1].address},{hosts[0].address}/hookshelf?target_session_attrs=read-write"
        env = {f"HOOKSHELF_{name}": value for name, value in {**SETTINGS, "DATABASE_URL": url}.items()}
        clocks = [{}, clock_off_by("+1h"), {}, clock_off_by("+1h"), clock_off_by("-1h")]
        for host, clock in zip(self.receivers + self.forwarders, clocks):
            host.run([BINARY, host.name.split("-")[0]], env | clock)

        config = (ROOT / "deploy/cluster/haproxy.cfg").read_text().replace("parse-resolv-conf", "nameserver unused 127.0.0.1:53")
        for host in self.receivers:
            config = config.replace(f" {host.name}:", f" {host.address}:")
        (self.database.folder / "haproxy.cfg").write_text(config)
        self.balancer.run(["/usr/sbin/haproxy", "-db", "-f", self.database.folder / "haproxy.cfg"], {})
        self.api = Client(3000, TOKEN, self.balancer.address)
        self.wait_until_whole()

    def wait_until_whole(self) -> None:
        def is_whole() -> bool:
            with suppress(OSError, AssertionError):
                ready = [Client(3000, TOKEN, host.address).get("/readyz") for host in [*self.receivers, self.balancer]]
                return all(ready) and len(self.api.get("/api/status")["forwarders"]) >= 3
            return False

        until(is_whole)
        until(lambda: self.standby is None or self.database.sql("SELECT sync_state FROM pg_stat_replication") == "sync")

    def give_spools(self, folder: Path) -> None:
        for host in self.receivers:
            host.stop(signal.SIGTERM)
            host.command.insert(host.command.index(BINARY), f"HOOKSHELF_SPOOL_PATH={folder / host.name}")
            host.start()
            self.wait_until_whole()

    def freeze_with_a_lock(self, host: Host) -> None:
        """Stops it in mid-transaction, while it holds a lock that the others need."""
        holds_lock = f"""SELECT 1 FROM pg_stat_activity JOIN pg_locks USING (pid) WHERE client_addr = '{host.address}'
            AND state = 'idle in transaction' AND (locktype = 'advisory' OR relation = 'counter'::regclass AND mode = 'RowShareLock')"""

        def is_caught() -> bool:
            host.signal(signal.SIGSTOP)
            if self.database.sql(holds_lock):
                return True
            host.signal(signal.SIGCONT)
            return False

        until(is_caught, 120)
