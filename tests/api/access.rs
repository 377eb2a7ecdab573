//! Who may use the admin side.

use crate::harness::*;

fn with_headers(request: Message, headers: &[(&str, &str)]) -> Message {
    headers.iter().fold(request, |request, (name, value)| request.with(name, value))
}

#[test]
fn the_admin_side_answers_only_for_local_or_listed_hosts() {
    let rig = Rig::with(0, &[("ALLOWED_HOSTS", "admin.example")]);
    let endpoint = rig.endpoint(json!({}));
    let cases: [(&[(&str, &str)], bool); 11] = [
        (&[("Host", "localhost:3000")], true),
        (&[("Host", "[::1]:3000")], true),
        (&[("Host", "192.0.2.1")], true),
        (&[("Host", "ADMIN.example:8443")], true),
        (&[("Host", "evil.example")], false),
        (&[("Host", "127.0.0.1.evil.example")], false),
        (&[("X-Forwarded-For", "192.0.2.1")], false),
        (&[("Forwarded", "for=192.0.2.1")], false),
        (&[("X-Real-IP", "192.0.2.1"), ("Host", "admin.example")], true),
        (&[("X-Forwarded-Host", "admin.example")], true),
        (&[("X-Forwarded-Host", "admin.example"), ("Host", "evil.example")], false),
    ];
    for (headers, is_allowed) in cases {
        let get = |target: &str| rig.send(&with_headers(Message::request("GET", target), headers));
        if is_allowed {
            get("/api/endpoints").expect(200);
        } else {
            for target in ["/api/endpoints", "/%61pi/endpoints", "/"] {
                get(target).error(403)["message"].mentions("HOOKSHELF_ALLOWED_HOSTS");
            }
        }
        get("/healthz").expect(200);
        get(&format!("/in/{endpoint}")).expect(200);
    }
}

#[test]
fn another_site_can_change_nothing() {
    let rig = Rig::with(0, &[("ALLOWED_HOSTS", "*")]);
    let own = format!("http://127.0.0.1:{}", rig.port);
    let cases: [(&[(&str, &str)], u16); 8] = [
        (&[("Sec-Fetch-Site", "same-origin")], 201),
        (&[("Sec-Fetch-Site", "none")], 201),
        (&[("Sec-Fetch-Site", "same-site")], 403),
        (&[("Sec-Fetch-Site", "cross-site"), ("Origin", &own)], 403),
        (&[("Origin", &own)], 201),
        (&[("Origin", "http://127.0.0.1:1")], 403),
        (&[("Origin", "null")], 403),
        (&[("Origin", "https://a.example"), ("X-Forwarded-Host", "a.example")], 201),
    ];
    for (headers, status) in cases {
        let reply = rig
            .send(&with_headers(Message::request("POST", "/api/endpoints").body(r#"{"name":"a"}"#), headers));
        reply.expect(status);
        assert_eq!(reply.header("access-control-allow-origin"), None);
    }
}

#[test]
fn the_ingest_port_has_no_admin_side() {
    let mut rig = Rig::with(0, &[("INGEST_PORT", "0")]);
    let port = rig.receiver.port("ingest only on http://");
    let get = |target: &str| Connection::open(port).send(&Message::request("GET", target)).unwrap();
    get(&format!("/in/{}", rig.endpoint(json!({})))).expect(200);
    get("/healthz").expect(200);
    for target in ["/", "/api/endpoints", "/api/events", "/in/../api/endpoints", "/metrics"] {
        get(target).error(404);
    }
}
