"""Ways to reach a server: TLS, PgBouncer, and the mistakes that people make. They run as root."""

import shutil
import subprocess

import pytest
from harness import BINARY, App, Server, free_port, until
from postgres_server import AS_NOBODY, PASSWORD, Postgres


def certificate(folder, name, *options):
    subject = ["-subj", f"/CN={name}", "-keyout", f"{name}.key", "-out", f"{name}.pem"]
    command = ["openssl", "req", "-x509", "-nodes", "-newkey", "rsa:2048", *subject, *options]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    shutil.chown(folder / f"{name}.key", "nobody")


@pytest.fixture(scope="module")
def postgres():
    with Postgres("127.0.0.1", free_port()) as server:
        folder, for_server = server.folder, ["-addext", "subjectAltName=IP:127.0.0.1"]
        signed = ["-CA", "authority.pem", "-CAkey", "authority.key", "-addext", "basicConstraints=CA:FALSE"]
        certificate(folder, "authority")
        certificate(folder, "self-signed", *for_server)
        certificate(folder, "server", *signed, *for_server)
        certificate(folder, "hookshelf", *signed)
        yield server.create("ssl = on", f"ssl_ca_file = '{folder}/authority.pem'", *showing(server, "server"))


def showing(postgres, name):
    return [f"ssl_cert_file = '{postgres.folder}/{name}.pem'", f"ssl_key_file = '{postgres.folder}/{name}.key'"]


def restart(postgres, *settings, rule="host all all samenet scram-sha-256"):
    postgres.configure(*showing(postgres, "server"), *settings)
    postgres.allow(rule)
    postgres.run("pg_ctl", "stop", "-D", "data")
    postgres.start()


def assert_relays(folder, url, app: App):
    with Server(folder, DATABASE_URL=url) as server, server.open("/api/events") as stream:
        delivery = server.deliver(server.endpoint(forwardUrl=app.url), b"caf\xe9")
        until(lambda: b'"delivered"' in stream.readline())
        assert (server.finished(delivery)["status"], app.seen[-1].body) == ("delivered", b"caf\xe9")


def refusal(url, **variables):
    env = {**variables, "HOOKSHELF_DATABASE_URL": url, "HOOKSHELF_PORT": "0", "HOOKSHELF_LOG_LEVEL": "trace"}
    result = subprocess.run([BINARY, "receiver"], env=env, capture_output=True, text=True, timeout=30)
    assert result.returncode == 1 and PASSWORD not in result.stdout + result.stderr
    return result.stderr


def test_each_sslmode_checks_what_libpq_would(postgres, tmp_path, app):
    restart(postgres, rule="hostssl all all samenet scram-sha-256")
    right, wrong = (f"sslrootcert={postgres.folder}/{name}.pem" for name in ["authority", "self-signed"])

    def by_other_name(query):
        return postgres.url(query).replace("127.0.0.1", "localhost") + "&hostaddr=127.0.0.1"

    for query in ["", "sslmode=require&channel_binding=require", f"sslmode=verify-full&{right}"]:
        assert_relays(tmp_path, postgres.url(query), app)
    assert_relays(tmp_path, by_other_name(f"sslmode=verify-ca&{right}"), app)
    assert "not valid for name" in refusal(by_other_name(f"sslmode=verify-full&{right}"))
    for query in ["sslmode=verify-full", f"sslmode=verify-ca&{wrong}", f"sslmode=require&{wrong}"]:
        assert "sslrootcert" in refusal(postgres.url(query))
    assert "pg_hba.conf" in refusal(postgres.url("sslmode=disable"))


def test_a_self_signed_server_and_a_client_certificate(postgres, tmp_path, app):
    restart(postgres, *showing(postgres, "self-signed"), rule="hostssl all all samenet cert")
    url = postgres.url(f"sslmode=verify-full&sslrootcert={postgres.folder}/self-signed.pem")
    assert "certificate" in refusal(url)
    assert_relays(tmp_path, f"{url}&sslcert={postgres.folder}/hookshelf.pem&sslkey={postgres.folder}/hookshelf.key", app)


def test_what_psql_takes_from_a_url_or_the_environment_works(postgres, tmp_path, app):
    restart(postgres)
    extras = "client_encoding=UTF8&gssencmode=disable&ssl=true&keepalives_count=3&target_session_attrs=primary"
    server = Server(tmp_path, DATABASE_URL=f"postgres://hookshelf@127.0.0.1:1/hookshelf?port={postgres.port}&{extras}")
    server.env["PGPASSWORD"] = PASSWORD
    with server:
        assert server.attempt(url=app.url)["statusCode"] == 200
    assert "sslrootcert" in refusal(postgres.url(), PGSSLMODE="verify-full")
    query = f"host={postgres.folder}&port={postgres.port}&sslmode=require"
    assert_relays(tmp_path, f"postgres://hookshelf:{PASSWORD}@/hookshelf?{query}", app)


def test_a_certificate_with_only_a_common_name_connects_or_is_explained(postgres, tmp_path, app):
    restart(postgres, *showing(postgres, "hookshelf"))
    assert_relays(tmp_path, postgres.url("sslmode=require"), app)
    assert "subjectAltName" in refusal(postgres.url(f"sslmode=verify-full&sslrootcert={postgres.folder}/authority.pem"))


def test_a_certificate_of_version_1_connects_or_is_explained(postgres, tmp_path, app):
    request = "openssl req -new -nodes -newkey rsa:2048 -subj /CN=old -keyout old.key"
    signing = "openssl x509 -req -CA authority.pem -CAkey authority.key -out old.pem"
    script = f"{request} | {signing} && chown nobody old.key && openssl x509 -in old.pem -text | grep 'Version: 1'"
    subprocess.run(script, shell=True, cwd=postgres.folder, check=True, capture_output=True)
    restart(postgres, *showing(postgres, "old"))
    assert_relays(tmp_path, postgres.url("sslmode=require"), app)
    assert "version 1" in refusal(postgres.url(f"sslmode=verify-full&sslrootcert={postgres.folder}/authority.pem"))


def test_a_mistake_is_named(postgres):
    restart(postgres)
    postgres.sql("CREATE SCHEMA closed; GRANT USAGE ON SCHEMA closed TO hookshelf")
    postgres.sql("CREATE DATABASE latin OWNER hookshelf ENCODING 'LATIN1' TEMPLATE template0")
    url = postgres.url()
    assert "password authentication failed" in refusal(url.replace(PASSWORD, PASSWORD + "x"))
    assert "password missing" in refusal(url.replace(f":{PASSWORD}", ""))
    assert "Create the database" in refusal(url.replace("/hookshelf?", "/other?"))
    assert "ENCODING 'UTF8'" in refusal(url.replace("/hookshelf?", "/latin?"))
    assert "no schema on the search path (absent)" in refusal(url + "options=-csearch_path%3Dabsent")
    assert "permission denied for schema closed" in refusal(url + "options=-csearch_path%3Dclosed")


def test_roles_wait_for_a_server_that_starts_after_them(postgres, tmp_path, app):
    restart(postgres)
    postgres.sql("CREATE SCHEMA later AUTHORIZATION hookshelf")
    postgres.crash()
    with Server(tmp_path, DATABASE_URL=postgres.url("options=-csearch_path%3Dlater")) as server:
        assert server.open("/readyz").status == 503
        postgres.start()
        until(lambda: server.open("/readyz").status == 200)
        assert server.finished(server.deliver(server.endpoint(forwardUrl=app.url), b"x"))["status"] == "delivered"


@pytest.mark.parametrize("at_start", ["off", "on"])
def test_a_commit_is_synced_even_where_the_servers_default_is_not(postgres, tmp_path, at_start):
    restart(postgres, f"synchronous_commit = {at_start}", "wal_writer_delay = 10s")
    with Server(tmp_path, DATABASE_URL=postgres.url()) as server:
        server.deliver(server.endpoint(), b"first")
        postgres.configure("synchronous_commit = off")
        postgres.run("pg_ctl", "reload", "-D", "data")
        until(lambda: "off" in postgres.sql("SHOW synchronous_commit"))
        delivery = server.deliver(server.endpoint(), b"kept")
        postgres.crash()
        postgres.start()
        until(lambda: server.open(f"/api/deliveries/{delivery}").status != 503)
        assert server.get(f"/api/deliveries/{delivery}")["bodyText"] == "kept"


@pytest.mark.parametrize("mode", ["session", "transaction"])
def test_pgbouncer_works_or_is_told_what_to_change(postgres, tmp_path, app, mode):
    restart(postgres)
    port, folder = free_port(), postgres.folder
    (folder / "users").write_text(f'"hookshelf" "{PASSWORD}"\n')
    (folder / "pgbouncer.ini").write_text(
        f"[databases]\nhookshelf = host=127.0.0.1 port={postgres.port}\n[pgbouncer]\nlisten_addr = 127.0.0.1\n"
        f"listen_port = {port}\nunix_socket_dir =\nauth_type = scram-sha-256\nauth_file = users\npool_mode = {mode}\n"
    )
    url = postgres.url().replace(f":{postgres.port}/", f":{port}/")
    with subprocess.Popen([*AS_NOBODY, "/usr/sbin/pgbouncer", "pgbouncer.ini"], cwd=folder, stderr=subprocess.PIPE) as pooler:
        try:
            assert any(b"process up" in line for line in pooler.stderr)
            assert "password" in refusal(url.replace(PASSWORD, PASSWORD + "x"))
            if mode == "session":
                assert_relays(tmp_path, url, app)
            else:
                assert "pool_mode = session" in refusal(url)
        finally:
            pooler.kill()
