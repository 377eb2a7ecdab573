"""Fills a database with an earlier release, kills its migration halfway, and compares. It needs `wrk` and `cargo build --release`.

`RELEASED_BINARY` is a release build of that commit; give `-k sqlite` if it has no PostgreSQL. `UPGRADE_DELIVERIES` is a million unless it is set.
"""

import os
import random
import shutil
import sqlite3
import subprocess
import time
from contextlib import closing
from pathlib import Path

from harness import BINARY, Server, free_port, until
from postgres_server import Postgres

PRESENT = BINARY.parent.parent / "release/hookshelf"
DELIVERIES = int(os.environ.get("UPGRADE_DELIVERIES", 1_000_000))
LOAD = """
local number = 0
request = function()
  number = number + 1
  local path = number %% 20 == 0 and "%s" or number %% 20 == 1 and "%s" or "%s"
  local id = os.time() .. "-" .. math.random(1e9) .. "-" .. number
  return wrk.format("POST", "/in/" .. path, { ["X-Gitlab-Token"] = "s", ["Idempotency-Key"] = id }, '{"id":"' .. id .. '"}')
end
"""


def counts(server):
    return {endpoint["name"]: endpoint["counts"] for endpoint in server.get("/api/endpoints")["endpoints"]}


def fill(server, folder):
    """One in twenty ends dead, one stays pending, and the rest are captured."""
    nowhere, fields = f"http://127.0.0.1:{free_port()}", {"provider": "gitlab", "secret": "s"}
    dead = server.endpoint(name="dead", forwardUrl=nowhere, retry={"maxAttempts": 1}, **fields)
    pending, captured = server.endpoint(name="pending", **fields), server.endpoint(name="captured", **fields)
    server.call("POST", f"/api/endpoints/{pending}/destinations", {"name": "app", "url": nowhere, "paused": True})
    (folder / "load.lua").write_text(LOAD % (dead, pending, captured))
    while sum(it["captured"] + it["pending"] + it["dead"] for it in counts(server).values()) < DELIVERIES:
        subprocess.run(["wrk", "-t1", "-c64", "-d3", "-s", folder / "load.lua", server.url], check=True, capture_output=True)
    until(lambda: counts(server)["dead"]["pending"] == 0, patience=300)


def query(file, statement):
    with closing(sqlite3.connect(file)) as database:
        return database.execute(statement).fetchall()


def kill_halfway(folder, file):
    """A kill counts if the migration has written to the log, and has not committed."""
    log, env = Path(f"{file}-wal"), {"HOOKSHELF_PORT": "0"}
    released_format = query(file, "PRAGMA user_version")
    with subprocess.Popen([PRESENT, "receiver"], cwd=folder, env=env) as process:
        while not (log.exists() and log.stat().st_size > 0):
            assert process.poll() is None
            time.sleep(0.001)
        process.kill()
    assert query(file, "PRAGMA user_version") == released_format


def assert_same_rows(file, before):
    with closing(sqlite3.connect(file)) as database:
        database.execute("ATTACH ? AS before", [str(before)])
        assert database.execute("PRAGMA main.integrity_check").fetchall() == [("ok",)]
        for table in ["endpoint", "payload", "delivery", "forward", "attempt"]:
            columns = ", ".join(f'"{row[1]}"' for row in database.execute(f"PRAGMA before.table_info({table})"))
            # The migration tells replays from duplicates.
            columns = columns.replace('"holds_event"', "max(holds_event, 0)")
            changed = f"SELECT count(*) FROM (SELECT {columns} FROM before.{table} EXCEPT SELECT {columns} FROM main.{table})"
            added = f"SELECT (SELECT count(*) FROM main.{table}) - (SELECT count(*) FROM before.{table})"
            assert [database.execute(it).fetchone() for it in [changed, added]] == [(0,), (0,)], table


def is_kept(old, new):
    if isinstance(old, dict):
        return all(is_kept(value, new[name]) for name, value in old.items())
    return len(old) == len(new) and all(map(is_kept, old, new)) if isinstance(old, list) else old == new


def test_a_sqlite_upgrade_that_is_killed_halfway_loses_and_changes_nothing(tmp_path):
    file = tmp_path / "data/hookshelf.sqlite"
    with Server(tmp_path, Path(os.environ["RELEASED_BINARY"]), LOG_LEVEL="error") as old:
        fill(old, tmp_path)
        ids, page = [], {"nextBefore": ""}
        while page["nextBefore"] is not None:
            page = old.get("/api/deliveries?limit=500" + (page["nextBefore"] and f"&before={page['nextBefore']}"))
            ids += [delivery["id"] for delivery in page["deliveries"]]
        shown = {id: old.get(f"/api/deliveries/{id}") for id in random.Random(1).sample(ids, 1000)}
        counted = counts(old)
    query(file, "PRAGMA wal_checkpoint(TRUNCATE)")
    shutil.copy(file, tmp_path / "before.sqlite")

    kill_halfway(tmp_path, file)
    started = time.monotonic()
    with Server(tmp_path, PRESENT) as new:
        first = new.get(f"/api/deliveries/{ids[0]}")
        assert new.open("/readyz").status == 200
        gap = time.monotonic() - started
        assert new.get(f"/api/deliveries?eventId={first['eventId']}")["deliveries"][0]["id"] == first["id"]
        assert is_kept(counted, counts(new))
        assert all(is_kept(delivery, new.get(f"/api/deliveries/{id}")) for id, delivery in shown.items())
        until(lambda: sum(it["count"] for it in new.get("/api/failures")["failures"]) == counted["dead"]["dead"], patience=300)
    assert_same_rows(file, tmp_path / "before.sqlite")
    shutil.rmtree(tmp_path)
    print(f"{len(ids)} deliveries, {counted['dead']['dead']} of them dead: all unchanged, and back after {gap:.1f} s")


def test_a_postgres_upgrade_that_is_killed_halfway_loses_and_changes_nothing(tmp_path):
    with Postgres("127.0.0.1", free_port()) as postgres:
        url = postgres.create().url()
        with Server(tmp_path, Path(os.environ["RELEASED_BINARY"]), LOG_LEVEL="error", DATABASE_URL=url) as old:
            fill(old, tmp_path)
            counted = counts(old)
        columns = "SELECT string_agg(column_name, ', ') FROM information_schema.columns WHERE table_schema = 'public' AND table_name = '%s'"
        tables = {name: postgres.sql(columns % name).strip() for name in ["endpoint", "payload", "delivery", "forward", "attempt", "miss"]}

        def digests():
            digest = "SELECT count(*), sum(hashtextextended(ROW(%s)::text, 0)::numeric) FROM %s"
            return {name: postgres.sql(digest % (columns, name)).strip() for name, columns in tables.items()}

        before = digests()
        with subprocess.Popen([PRESENT, "receiver"], env={"HOOKSHELF_PORT": "0", "HOOKSHELF_DATABASE_URL": url}) as process:
            until(lambda: postgres.sql("SELECT 1 FROM pg_locks WHERE relation = 'delivery'::regclass AND mode = 'RowExclusiveLock'").strip())
            process.kill()
        assert postgres.sql("SELECT version FROM hookshelf_format").strip() == "1"
        with Server(tmp_path, PRESENT, DATABASE_URL=url) as new:
            assert is_kept(counted, counts(new))
        assert digests() == before
    print(f"{before['delivery'].split('|')[0]} deliveries: all unchanged")
