"""A company's proxy, with a password."""

from harness import Server, until

BODY = bytes(range(256)) * 1000


def test_all_that_the_server_sends_goes_through_it(tmp_path, app, nginx, pki, proxy):
    with Server(tmp_path, FORWARD_PROXY=proxy.url, FORWARD_NO_PROXY=".direct.localhost", ALERT_URL=f"{app.url}/chat") as server:
        secure = {"url": nginx["issued"], "tls": {"ca": (pki / "ca.pem").read_text()}}
        direct = {"url": f"http://a.direct.localhost:{app.port}"}
        for destination in [{"url": f"{app.url}/hook?a=1"}, {"url": app.url, "host": "shop.test"}, secure, direct]:
            assert server.attempt(BODY, **destination)["statusCode"] == 200
        server.call("POST", "/api/alerts/test")
    assert [request.body for request in app.seen[:4]] == [BODY] * 4
    assert (app.seen[0].path, app.seen[1].headers["Host"]) == ("/hook?a=1", "shop.test")
    assert not any("Proxy-Authorization" in request.headers for request in app.seen)
    expected = [f"POST {app.url}/hook?a=1", f"CONNECT 127.0.0.1:{app.port}", f"CONNECT {nginx['issued'][8:]}", f"POST {app.url}/chat"]
    assert proxy.requests() == [f"{line} HTTP/1.1" for line in expected]


def test_each_failure_names_the_setting(tmp_path, app, proxy):
    for url, words in [(f"127.0.0.1:{proxy.port}", "wants a user name"), ("http://hook:hidden@127.0.0.1:1", "proxy cannot be reached")]:
        with Server(tmp_path, FORWARD_PROXY=url) as server:
            for target in [app.url, app.url.replace("http", "https")]:
                error = server.attempt(url=target)["error"]
                assert words in error and "HOOKSHELF_FORWARD_PROXY" in error and "hidden" not in error
    assert app.seen == []


def test_the_egress_rules_judge_the_app_and_not_the_proxy(tmp_path, app, proxy):
    with Server(tmp_path, FORWARD_PROXY=proxy.url, FORWARD_DENY="loopback", FORWARD_ALLOW="127.0.0.2") as server:
        for url in [app.url, f"http://2130706433:{app.port}", f"https://a.localhost:{app.port}"]:
            assert "HOOKSHELF_FORWARD_DENY" in server.attempt(url=url)["error"]
        assert proxy.requests() == []
        allowed, script = f"http://127.0.0.2:{app.port}", "function handler(w) { w.path = '//127.0.0.1/'; return w }"
        for extra in [{"host": f"127.0.0.1:{app.port}"}, {"transform": script}]:
            assert server.attempt(url=allowed, **extra)["error"]
    assert app.seen == [] and all("127.0.0.2" in request for request in proxy.requests())


def test_listen_reaches_the_server_through_it_and_the_app_directly(server, app, proxy):
    endpoint = server.endpoint()
    with server.listening(endpoint, "--to", app.url, "--proxy", proxy.url):
        server.deliver(endpoint, BODY)
        assert until(lambda: app.seen)[0].body == BODY
    assert proxy.requests() and all(server.url in request for request in proxy.requests())
