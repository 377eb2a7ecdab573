//! The admin token, and signing in with it.

use crate::harness::*;

const TOKEN: &str = "made-up-token-for-the-tests";

fn signed_in(method: &str, target: &str) -> Message {
    Message::request(method, target).with("Authorization", format!("Bearer {TOKEN}"))
}

#[test]
fn no_route_in_the_document_is_left_open() {
    let rig = Rig::with(0, &[("ADMIN_TOKEN", TOKEN), ("LOG_LEVEL", "trace")]);
    let document = rig.send(&signed_in("GET", "/api/openapi.json").with("Host", "any.example")).expect(200);
    let mut closed = 0;
    for (path, item) in document["paths"].as_object().unwrap() {
        for method in item.as_object().unwrap().keys() {
            let request =
                Message::request(&method.to_uppercase(), &path.replace("{id}", "x").replace("{key}", "x"));
            if ["/healthz", "/readyz"].contains(&path.as_str()) {
                rig.send(&request).expect(200);
                continue;
            }
            if path.starts_with("/api/session/oidc") {
                rig.send(&request).error(409).mentions("HOOKSHELF_OIDC_ISSUER");
                continue;
            }
            rig.send(&request).error(401);
            rig.send(
                &request
                    .with("Authorization", format!("Bearer {TOKEN}x"))
                    .with("Cookie", "hookshelf_session=1"),
            )
            .error(401);
            closed += 1;
        }
    }
    assert!(closed > 30);
    for disguised in ["/%61pi/endpoints", "/%6detrics", &format!("/api/endpoints?token={TOKEN}")] {
        rig.get(disguised).error(401);
    }
    assert_eq!(rig.get("/").status(), 200);
    let endpoint = rig.send(&signed_in("POST", "/api/endpoints").body(r#"{"name":"a"}"#)).expect(201);
    rig.send(&inbound(endpoint["id"].text())).expect(200);
    assert!(!rig.receiver.log().contains(TOKEN));
}

#[test]
fn a_session_outlives_a_restart_but_not_a_sign_out_or_a_new_token() {
    let scratch = Scratch::new(&[("ADMIN_TOKEN_FILE", "token")]);
    assert!(scratch.run(&["receiver"]).failure().contains("HOOKSHELF_ADMIN_TOKEN_FILE"));
    std::fs::write(scratch.path("token"), format!("\u{feff}{TOKEN}\r\n")).unwrap();
    let mut rig = Rig::of(scratch, &["receiver"]);
    let [first, second] = [(); 2].map(|()| {
        let cookie = rig.post("/api/session", json!({ "token": TOKEN })).header("set-cookie").unwrap();
        assert!(cookie.contains("HttpOnly") && cookie.contains("SameSite=Strict") && !cookie.contains(TOKEN));
        cookie.split(';').next().unwrap().to_owned()
    });
    let with = |cookie: &str, method: &str, target: &str| {
        Message::request(method, target).with("Cookie", format!("a=b; {cookie}"))
    };
    rig.restart_receiver(Signal::TERM);
    rig.send(&with(&first, "DELETE", "/api/session").with("Sec-Fetch-Site", "same-site")).error(403);
    rig.send(&with(&first, "DELETE", "/api/session")).expect(204);
    rig.send(&with(&first, "GET", "/api/status")).error(401);
    rig.send(&with(&second, "GET", "/api/status")).expect(200);
    std::fs::write(rig.scratch.path("token"), TOKEN.repeat(2)).unwrap();
    rig.restart_receiver(Signal::TERM);
    rig.send(&with(&second, "GET", "/api/status")).error(401);
}
