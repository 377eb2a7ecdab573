//! Erasing someone's data.

use std::sync::atomic::{AtomicBool, Ordering};

use super::*;

const PERSON: &str = "erase.me@example.com";

/// Random filler keeps it from being compressed, so the address is in the file as it is.
fn body(address: &str, filler: usize) -> Vec<u8> {
    [random_bytes(filler), address.into(), random_bytes(filler)].concat()
}

fn erase(rig: &Rig, fields: Value) -> Value {
    rig.post("/api/erase", fields).expect(200)
}

fn assert_gone_from_the_file(rig: &Rig) {
    assert!(rig.scratch.schema.is_some() || !file_holds(&rig.scratch, PERSON));
    rig.scratch.assert_file_is_sound();
}

#[test]
fn it_looks_at_headers_responses_and_packed_bodies() {
    let (rig, app) = (Rig::new(), App::new(|_| answer_with(400, "", &format!("no customer {PERSON}"))));
    let (relayed, kept) = (rig.relay(&app), rig.endpoint(json!({})));
    rig.finished(&rig.deliver(&relayed, "{}"));
    rig.send(&inbound(&kept).with("X-Customer", PERSON)).expect(200);
    rig.send(&inbound(&kept).with("Content-Encoding", "gzip").body(gzip(PERSON))).expect(200);
    erase(&rig, json!({ "search": PERSON })).has(json!({ "erased": 3, "unsearched": 0 }));
    assert_eq!(rig.get("/api/failures").expect(200)["failures"], json!([]));
    assert_gone_from_the_file(&rig);
}

#[test]
fn it_leaves_no_subject_batch_or_waiting_place() {
    let (rig, app) = (Rig::new(), App::always(500));
    let endpoint = rig.endpoint(json!({ "split": "", "account": "/who", "subject": "/who" }));
    rig.destination(
        &endpoint,
        &app,
        json!({ "ordered": "subject", "fair": true, "retry": { "baseMs": 3_600_000 } }),
    );
    rig.deliver(&endpoint, json!([{ "who": PERSON }, { "who": PERSON }, { "who": "another" }]).to_string());
    until("the subject to be blocked", || rig.get("/api/failures").text().contains(PERSON));
    erase(&rig, json!({ "subject": PERSON })).has(json!({ "erased": 3 }));
    assert_eq!((rig.list(&endpoint, "").each("subject"), rig.rows("place")), (json!(["another"]), 1));
    assert_gone_from_the_file(&rig);
}

#[test]
fn a_reader_that_keeps_the_old_bytes_is_named() {
    let rig = Rig::on_sqlite(0);
    rig.deliver(&rig.endpoint(json!({})), PERSON);
    let reader = rig.scratch.execute("BEGIN; CREATE TEMP TABLE seen AS SELECT count(*) FROM delivery");
    rig.post("/api/erase", json!({ "search": PERSON }))
        .error(503)
        .mentions(&format!("process {}", std::process::id()));
    drop(reader);
    erase(&rig, json!({ "search": PERSON }));
    assert_gone_from_the_file(&rig);
}

#[test]
fn it_takes_the_matches_with_all_that_came_of_them() {
    let (rig, app) =
        (Rig::new(), App::new(|request| answer_with(400, "", &format!("no customer {}", request.text()))));
    let mut fields = verified("github", &app);
    fields["dedupe"] = "unless-failed".into();
    let (endpoint, other) = (rig.endpoint(fields), rig.endpoint(json!({})));
    let kept = rig.send(&github(&endpoint, SECRET, "0", "someone else")).id();
    rig.finished(&kept);
    let id = rig.send(&github(&endpoint, SECRET, "1", PERSON)).id();
    rig.finished(&id);
    let copy = rig.replay(&id, json!({})).expect(201)["id"].clone();
    rig.drained(&endpoint);
    rig.destination(&endpoint, &app, json!({ "paused": true }));
    rig.replay(copy.text(), json!({ "bodyBase64": "e30=" })).expect(201);
    rig.deliver(&other, PERSON);
    rig.deliver(&other, &gzip(random_bytes(1000))[..500]);

    assert_eq!(
        erase(&rig, json!({ "search": PERSON, "dryRun": true })),
        json!({ "matched": 3, "erased": 0, "unsearched": 1, "unsearchedSpools": 0 })
    );
    assert_eq!(
        erase(&rig, json!({ "ids": [copy], "endpointId": endpoint })),
        json!({ "matched": 1, "erased": 3, "unsearched": 0, "unsearchedSpools": 0 })
    );
    assert_eq!(
        rig.client_json(&format!("erase --contains {PERSON} --yes")),
        json!({ "matched": 1, "erased": 1, "unsearched": 1, "unsearchedSpools": 0 })
    );
    assert_eq!(rig.list(&endpoint, "").each("id"), json!([kept]));
    rig.counts(&endpoint).has(json!({ "failed": 1, "unresolved": 1, "pending": 0 }));
    for view in ["failures", "endpoints", "alerts", "audit"] {
        assert!(!rig.get(&format!("/api/{view}")).text().contains(PERSON), "{view}");
    }
    assert_gone_from_the_file(&rig);
    assert_eq!(rig.send(&github(&endpoint, SECRET, "1", "again")).expect(200)["status"], "duplicate");
}

#[test]
fn it_needs_to_be_told_whose_data() {
    let rig = Rig::with(0, &[]);
    let endpoint = rig.endpoint(json!({}));
    rig.deliver(&endpoint, "x");
    for fields in [
        json!({}),
        json!({ "endpointId": endpoint, "status": "captured" }),
        json!({ "q": "" }),
        json!({ "search": " " }),
    ] {
        rig.post("/api/erase", fields).error(400);
    }
    rig.post("/api/erase", json!({ "q": "x", "endpointId": "0000000000000000" })).error(404);
    assert!(rig.client("erase test").failure().contains("--search"));
    assert_eq!(rig.counts(&endpoint)["captured"], 1);
}

#[test]
fn no_copy_stays_in_a_file_whose_rows_have_been_moved_about_while_ingest_goes_on() {
    let (rig, app) = (
        Rig::on_sqlite(1),
        App::new(|request| answer_with(200, "", &request.header("x-who").unwrap_or_default())),
    );
    let (endpoint, busy) = (rig.relay(&app), rig.endpoint(json!({})));
    let mut connection = Connection::open(rig.port);
    for number in 0..1500 {
        let who = [PERSON, "early", "early", "stays"][number % 4];
        let filler = if number % 50 < 4 { 9000 } else { number % 300 };
        connection.send(&inbound(&endpoint).with("X-Who", who).body(body(who, filler))).unwrap().expect(200);
    }
    rig.drained(&endpoint);
    rig.delete(&format!("/api/endpoints/{endpoint}/deliveries?q=early")).expect(204);
    assert!(file_holds(&rig.scratch, PERSON));
    let (is_done, port) = (AtomicBool::new(false), rig.port);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let mut connection = Connection::open(port);
            while !is_done.load(Ordering::Relaxed) {
                connection.send(&inbound(&busy).body(random_bytes(5000))).unwrap().expect(200);
            }
        });
        let response = rig.post("/api/erase", json!({ "q": PERSON }));
        is_done.store(true, Ordering::Relaxed);
        response.expect(200).has(json!({ "erased": 375 }));
    });
    assert_gone_from_the_file(&rig);
    assert_eq!(rig.list(&endpoint, "q=stays&limit=500").list().len(), 375);
}

#[test]
fn one_that_is_killed_is_finished_by_repeating_it() {
    let mut rig = Rig::with(0, &[]);
    let endpoint = rig.endpoint(json!({ "provider": "github", "secret": SECRET }));
    // Only the first of each event matches, so its duplicates can be found only through it.
    let mut connection = Connection::open(rig.port);
    for number in 0..1200 {
        let body = if number < 2 { PERSON } else { "a duplicate" };
        connection.send(&github(&endpoint, SECRET, &(number % 2).to_string(), body)).unwrap().expect(200);
    }
    connection.start(&Message::request("POST", "/api/erase").body(json!({ "q": PERSON }).to_string()));
    until("some to be gone", || rig.rows("delivery") < 1200);
    rig.restart_receiver(Signal::KILL);
    let progress = rig.post("/api/erase", json!({ "q": PERSON, "progress": true })).text();
    assert!(progress.lines().last().unwrap().starts_with(r#"{"stage":"done""#), "{progress}");
    assert_eq!([rig.rows("delivery"), rig.rows("payload")], [0, 0]);
    let entries = rig.get("/api/audit?limit=2").expect(200)["entries"].each("changes");
    assert_eq!(entries.list().iter().filter_map(|changes| changes[1]["to"].as_i64()).sum::<i64>(), 1200);
    assert_gone_from_the_file(&rig);
}
