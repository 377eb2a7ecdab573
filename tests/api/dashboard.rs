//! The dashboard's files, and the routes that it needs.

use crate::harness::*;

#[test]
fn the_embedded_page_is_served_under_a_strict_policy() {
    let rig = Rig::with(0, &[]);
    let page = rig.get("/");
    assert!(page.text().contains("<title>hookshelf"));
    let policy = page.header("content-security-policy").unwrap();
    assert!(policy.contains("script-src 'self'") && !policy.contains("unsafe"));
    assert!(rig.get("/app.js").header("content-type").unwrap().contains("javascript"));
    rig.get("/nothing.js").error(404);
}

#[test]
fn a_folder_can_stand_in_for_it() {
    let scratch = Scratch::new(&[("PUBLIC_DIR", "site")]);
    assert!(scratch.run(&["receiver"]).failure().contains("HOOKSHELF_PUBLIC_DIR"));
    std::fs::create_dir(scratch.path("site")).unwrap();
    std::fs::write(scratch.path("site/index.html"), "mine").unwrap();
    let rig = Rig::of(scratch, &["receiver"]);
    assert_eq!(rig.get("/").text(), "mine");
    rig.get("/../data/hookshelf.sqlite").error(404);
    rig.get("/api/nothing").error(404);
    rig.post("/api/nothing", json!({})).error(404);
}

#[test]
fn traffic_counts_each_delivery_by_how_it_stands() {
    let (rig, app) = (Rig::new(), App::always(200));
    let endpoint = rig.endpoint(verified("github", &app));
    for secret in [SECRET, SECRET, "wrong"] {
        rig.finished(&rig.send(&github(&endpoint, secret, "1", "{}")).id());
    }
    rig.deliver(&rig.endpoint(json!({})), "elsewhere");
    let totals = |query: &str| {
        let minutes = rig.get(&format!("/api/traffic{query}")).expect(200)["minutes"].clone();
        ["delivered", "duplicate", "refused", "pending", "captured"]
            .map(|outcome| minutes.each(outcome).list().iter().filter_map(Value::as_i64).sum::<i64>())
    };
    assert_eq!(totals(&format!("?endpoint={endpoint}")), [1, 1, 1, 0, 0]);
    assert_eq!(totals(""), [1, 1, 1, 0, 1]);
}

#[test]
fn deleting_keeps_the_event_id_and_the_replays_bytes() {
    let (rig, app) = (Rig::with(0, &[]), App::always(200));
    let endpoint = rig.endpoint(verified("github", &app));
    let first = rig.send(&github(&endpoint, SECRET, "1", "body")).id();
    let copy = rig.replay(&first, json!({})).expect(201);
    let mut events = rig.events("");
    rig.delete(&format!("/api/deliveries/{first}")).expect(204);
    assert_eq!(events.event(), ("deleted".into(), json!({ "id": first })));
    rig.delete(&format!("/api/deliveries/{first}")).error(404);
    assert_eq!(rig.delivery(copy["id"].text())["bodyText"], "body");
    assert_eq!(rig.send(&github(&endpoint, SECRET, "1", "body")).expect(200)["status"], "duplicate");
}

#[test]
fn clearing_spares_what_is_pending() {
    let rig = Rig::with(0, &[]);
    let endpoint = rig.endpoint(json!({}));
    rig.flood(&endpoint, 450);
    rig.change(&endpoint, json!({ "forwardUrl": NOWHERE }));
    let pending = rig.deliver(&endpoint, "waits");
    rig.delete(&format!("/api/endpoints/{endpoint}/deliveries")).expect(204);
    assert_eq!(rig.list(&endpoint, "").each("id"), json!([pending]));
    rig.counts(&endpoint).has(json!({ "captured": 0, "pending": 1 }));
    assert_eq!(rig.rows("payload"), 1);
}

#[test]
fn filters_combine_across_endpoints() {
    let (rig, app) = (Rig::new(), App::always(400));
    let (relay, inspector) = (rig.endpoint(verified("github", &app)), rig.endpoint(json!({})));
    let failed = rig.send(&github(&relay, SECRET, "one", "50% off")).id();
    let refused = rig.send(&github(&relay, "wrong", "two", "50 off")).id();
    let captured = rig.deliver(&format!("{inspector}/Orders"), "");
    let arrived = rig.finished(&failed)["receivedAt"].clone();
    let found =
        |query: &str| rig.get(&format!("/api/deliveries?{query}")).expect(200)["deliveries"].each("id");
    assert_eq!(found(&format!("since={}", arrived.text())), json!([captured, refused, failed]));
    assert_eq!(found(&format!("until={}", arrived.text())), json!([]));
    for query in ["status=failed", "unresolved=true", "eventType=push", "eventId=one", "q=0%25"] {
        assert_eq!(found(query), json!([failed]), "{query}");
    }
    assert_eq!(found("refused=true"), json!([refused]));
    assert_eq!(found("status=captured&q=Orders"), json!([captured]));
    assert_eq!(found("q=orders"), json!([]));
}
