"""A PostgreSQL server of a check's own. `POSTGRES_BIN` names the folder of its programs."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

PASSWORD = "made-up-password"
# The server refuses to run as root.
AS_NOBODY = ["setpriv", "--reuid", "nobody", "--regid", "nogroup", "--clear-groups"]


def program(name: str) -> Path:
    newest = max(Path("/usr/lib/postgresql").glob("*/bin"), default="")
    return Path(os.environ.get("POSTGRES_BIN", newest)) / name


class Postgres:
    """It has the user and the database `hookshelf`. `prefix` is a command that enters its host."""

    def __init__(self, address: str, port: int, prefix: Sequence[str] = ()) -> None:
        self.address, self.port, self.prefix = address, port, prefix
        self.folder = Path(tempfile.mkdtemp())
        shutil.chown(self.folder, "nobody")

    def run(self, name: str, *args: object, check: bool = True) -> str:
        command = [*self.prefix, *AS_NOBODY, program(name), *map(str, args)]
        return subprocess.run(command, cwd=self.folder, check=check, stdout=subprocess.PIPE, text=True).stdout.strip()

    def create(self, *settings: str) -> "Postgres":
        self.run("initdb", "-D", "data", "-U", "admin", "-E", "UTF8", "--no-locale", "--no-sync")
        self.allow("host all all samenet scram-sha-256", "host replication admin samenet trust")
        self.configure(*settings)
        self.start()
        self.sql(f"CREATE USER hookshelf PASSWORD '{PASSWORD}'", "postgres")
        self.sql("CREATE DATABASE hookshelf OWNER hookshelf", "postgres")
        return self

    def follow(self, primary: "Postgres") -> None:
        """Becomes its synchronous standby."""
        self.run("pg_basebackup", "-h", primary.address, "-U", "admin", "-D", "data", "-R", "-c", "fast", "--no-sync")
        self.start()
        primary.configure("synchronous_standby_names = '*'")
        primary.sql("SELECT pg_reload_conf()")

    def allow(self, *rules: str) -> None:
        (self.folder / "data/pg_hba.conf").write_text("\n".join(["local all all trust", *rules, ""]))

    def configure(self, *settings: str) -> None:
        with open(self.folder / "data/postgresql.conf", "a") as file:
            file.write("\n".join([*settings, ""]))

    def start(self) -> None:
        self.run("pg_ctl", "start", "-D", "data", "-l", "log", "-o", f"-h {self.address} -p {self.port} -k {self.folder}")

    def crash(self) -> None:
        self.run("pg_ctl", "stop", "-D", "data", "-m", "immediate", check=False)

    def sql(self, statement: str, database: str = "hookshelf") -> str:
        return self.run("psql", "-XAtq", "-h", self.folder, "-p", self.port, "-U", "admin", database, "-c", statement)

    def url(self, query: str = "") -> str:
        return f"postgres://hookshelf:{PASSWORD}@{self.address}:{self.port}/hookshelf?{query}"

    def __enter__(self) -> "Postgres":
        return self

    def __exit__(self, *_: object) -> None:
        self.crash()
        shutil.rmtree(self.folder)
