"""Generated requests against the OpenAPI document. No forwarder runs, so no generated URL is ever dialled."""

import subprocess

import pytest
from harness import Server, free_port, github
from postgres_server import Postgres

CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"


@pytest.fixture(params=["sqlite", "postgresql"])
def database(request):
    if request.param == "sqlite":
        yield {}
    else:
        with Postgres("127.0.0.1", free_port()) as postgres:
            yield {"DATABASE_URL": postgres.create().url()}


@pytest.mark.parametrize("with_stored_ids", [True, False])
def test_no_response_is_a_server_error_or_departs_from_the_document(tmp_path, database, with_stored_ids):
    # Nothing listens at the proxy, so a generated token reaches no provider.
    server = Server(tmp_path, FORWARD_PROXY="http://127.0.0.1:1", **database).start(forwarders=0)
    try:
        endpoint = server.endpoint(provider="github", secret="s", forwardUrl="http://127.0.0.1:1")
        server.deliver(endpoint, b"refused")
        destination = server.call("POST", f"/api/endpoints/{endpoint}/destinations", {"name": "a", "kind": "pull"})
        ids = {
            "endpoints": endpoint,
            "deliveries": server.deliver(endpoint, b"{}", github("s", b"{}", "1")),
            "destinations": destination["id"],
        }
        # A request that is held open would only be waited for, so the stream and the claim get ids that are not there.
        config = '[parameters]\n"query.wait" = 0\n'
        config += '[[operations]]\ninclude-path = "/api/events"\nparameters = { "query.endpoint" = "0000000000000000" }\n'
        config += '[[operations]]\ninclude-path-regex = "/claim$"\nparameters = { "path.id" = "dst_999999" }\n'
        excluded = []
        if with_stored_ids:
            excluded += ["--exclude-method", "DELETE", "--exclude-path-regex", "/(claim|connect|catch-up)$"]
            for kind, stored in ids.items():
                config += f'[[operations]]\ninclude-path-regex = "^/api/{kind}/"\n'
                config += f'parameters = {{ "path.id" = "{stored}", "query.wait" = 0 }}\n'
        (tmp_path / "schemathesis.toml").write_text(config)
        options = ["--checks", CHECKS, "--seed", "1", "--max-examples", "30", "--phases", "fuzzing", *excluded]
        subprocess.run(["schemathesis", "run", f"{server.url}/api/openapi.json", *options], cwd=tmp_path, check=True)
    finally:
        server.stop()
