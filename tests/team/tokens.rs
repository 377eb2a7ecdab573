//! A named token's life.

use hookshelf_base::Time;
use hookshelf_process::clock;

use super::*;

#[test]
fn a_token_is_shown_once_and_stored_as_a_hash() {
    let rig = with_admin(0);
    let endpoint = rig.endpoint(json!({ "name": "shop" }));
    let token =
        rig.client("tokens add ci --role viewer --endpoint shop --expires 90d").success().trim().to_owned();
    let listed = || rig.get("/api/tokens").expect(200)["tokens"][0].clone();
    listed().has(json!({ "name": "ci", "role": "viewer", "endpoints": [endpoint], "lastUsedAt": null }));
    assert_eq!((listed()["expiresAt"].millis() - clock::now().0) / 86_400_000, 89);
    let ci = Member { rig: &rig, id: listed()["id"].text().into(), token };
    rig.deliver(&endpoint, "paid");
    ci.client("wait shop --contains paid").success();
    assert!(ci.client("endpoints remove shop --yes").failure().contains("needs the role admin"));
    until("its use to be noted", || listed()["lastUsedAt"].is_string());
    let shown =
        [rig.client("tokens list").success(), rig.client("audit").success(), rig.receiver.log()].concat();
    assert!(shown.contains(&ci.id) && !shown.contains(&ci.token));
    assert!(rig.scratch.schema.is_some() || !file_holds(&rig.scratch, &ci.token));
    rig.client("tokens revoke CI").success();
    assert!(ci.client("status").failure().contains("HOOKSHELF_TOKEN"));
}

#[test]
fn bad_tokens_are_refused() {
    Rig::with(0, &[])
        .post("/api/tokens", json!({ "name": "a", "role": "viewer" }))
        .error(409)
        .mentions("ADMIN_TOKEN");
    let rig = with_admin(0);
    let endpoint = rig.endpoint(json!({}));
    Member::new(&rig, "taken", "viewer", Value::Null);
    for (fields, status, field) in [
        (json!({ "name": " ", "role": "viewer" }), 400, "name"),
        (json!({ "name": "Taken ", "role": "viewer" }), 409, "name"),
        (json!({ "name": "admin", "role": "viewer" }), 409, "name"),
        (json!({ "name": "a", "role": "root" }), 400, "role"),
        (json!({ "name": "a", "role": "admin", "endpoints": [endpoint] }), 400, "endpoints"),
        (json!({ "name": "a", "role": "viewer", "endpoints": [] }), 400, "endpoints"),
        (json!({ "name": "a", "role": "viewer", "endpoints": ["0000000000000000"] }), 400, "endpoints"),
        (json!({ "name": "a", "role": "viewer", "expiresAt": "2020-01-01T00:00:00Z" }), 400, "expiresAt"),
    ] {
        rig.post("/api/tokens", fields).error(status).has(json!({ "field": field }));
    }
}

#[test]
fn a_token_ends_when_it_expires() {
    let rig = with_admin(0);
    let fields = json!({ "name": "brief", "role": "viewer", "expiresAt": Time(clock::now().0 + 2000) });
    let request = Message::request("GET", "/api/deliveries?wait=60")
        .bearer(rig.post("/api/tokens", fields).expect(201)["token"].text());
    rig.send(&request).error(401).mentions("expired");
    rig.send(&request).error(401);
}

#[test]
fn revoking_ends_sign_ins_streams_waits_and_claims_on_another_receiver() {
    let rig = with_admin(0);
    let (endpoint, member) = (rig.endpoint(json!({})), Member::new(&rig, "leaver", "listener", Value::Null));
    let mut other = rig.scratch.run(&["receiver"]);
    let port = other.port(LISTENING);
    let send = |request: &Message| Connection::open(port).send(request).unwrap();
    let cookie = send(&member.request("POST", "/api/session")).header("set-cookie").unwrap();
    let cookie = cookie.split(';').next().unwrap();
    let signed_in = |target: &str| Message::request("GET", target).with("Cookie", cookie);
    send(&signed_in("/api/session")).expect(200).has(json!({ "name": "leaver", "role": "listener" }));
    let as_admin = Message::request("GET", "/api/session")
        .with("Cookie", cookie.replace(&format!("{}.", member.id), ""));
    send(&as_admin).error(401);

    let mut events = Events::open(port, &signed_in("/api/events")).unwrap();
    let claim = member.request("POST", &format!("{}/claim", member.listen(&endpoint, "pc")));
    let held = [
        signed_in("/api/deliveries?wait=300"),
        claim.body(json!({ "url": NOWHERE, "wait": 300 }).to_string()),
    ];
    let held = held.map(|request| {
        let mut connection = Connection::open(port);
        connection.start(&request);
        connection
    });
    let mut revoking = rig.client("tokens revoke leaver");
    assert!(revoking.exit().success() && revoking.log().contains("destinations remove dst_"));
    member.get("/api/session").error(401);
    until("the stream to end", || events.frame().is_none());
    held.into_iter().for_each(|mut connection| drop(connection.answer().unwrap().error(401)));
    until("the sign-in to end", || send(&signed_in("/api/session")).status() == 401);
}
