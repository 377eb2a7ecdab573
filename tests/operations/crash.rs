//! Kills and freezes every role at random, under load, with an app that fails, stalls and resets.
//! The settings are encrypted, senders wait for the app's response, and a script reshapes half of the bodies.
//! `CRASH_KILLS` makes the run longer, and `CRASH_SEED` makes it another.

use std::collections::{HashMap, HashSet};
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::thread::{scope, sleep};
use std::time::Duration;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use crate::harness::*;

const SENDERS: usize = 4;
const SCRIPT: &str = "function handler(webhook) {
    if (webhook.body.startsWith('0-') || webhook.body.startsWith('1-')) webhook.body += ' reshaped'
    return webhook
}";

fn as_sent(body: &str) -> String {
    if body.starts_with(['0', '1']) { format!("{body} reshaped") } else { body.into() }
}

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().unwrap())
}

fn unreliable_app(seed: u64) -> App {
    let random = Mutex::new(StdRng::seed_from_u64(seed));
    App::new(move |_| {
        let luck = random.lock().unwrap().random_range(0..200);
        match luck {
            0 => {
                sleep(Duration::from_millis(600));
                answer(200)
            }
            1..10 => None,
            10..30 => answer(500),
            _ => answer(200),
        }
    })
}

/// Sends until `is_over`, and gives the id and the body of each request that was acknowledged.
fn send_steadily(sender: usize, endpoint: &str, port: u16, is_over: &AtomicBool) -> Vec<(String, String)> {
    let mut acknowledged = Vec::new();
    for number in (0usize..).take_while(|_| !is_over.load(SeqCst)) {
        let event = format!("{sender}-{number}");
        let body = format!("{event} {}", "é".repeat(number * 97 % 5000));
        let reply = Connection::try_open(port)
            .and_then(|mut connection| connection.send(&github(endpoint, SECRET, &event, &body)));
        acknowledged.extend(reply.filter(|reply| reply.status() == 200).map(|reply| (reply.id(), body)));
        sleep(Duration::from_millis(15));
    }
    acknowledged
}

fn wreak_havoc(rig: &mut Rig, kills: u64, random: &mut StdRng) {
    for _ in 0..kills {
        if random.random_bool(0.15) {
            let frozen = rig.forwarders.get(random.random_range(0..4)).unwrap_or(&rig.receiver);
            frozen.signal(Signal::STOP);
            sleep(Duration::from_millis(random.random_range(0..2000)));
            frozen.signal(Signal::CONT);
        }
        sleep(Duration::from_millis(random.random_range(0..250)));
        if random.random_bool(0.4) {
            rig.restart_receiver(Signal::KILL);
        } else {
            drop(rig.forwarders.swap_remove(random.random_range(0..3)));
            rig.add_forwarder();
        }
    }
}

/// Each request that the app has seen is an attempt of its own, and each but a forward's last ended with an error.
fn assert_repeats_have_causes(rig: &Rig, app: &App, destination: &str) {
    let mut seen: HashMap<String, HashSet<String>> = HashMap::new();
    for request in app.seen() {
        let is_new =
            seen.entry(request.id()).or_default().insert(request.all("x-hookshelf-attempt").concat());
        assert!(is_new, "an attempt was made twice");
    }
    for (id, numbers) in seen {
        let mut history = rig.delivery(&id)["attemptHistory"].list().to_vec();
        history.retain(|attempt| destination.ends_with(&format!("/{}", attempt["destinationId"].text())));
        let recorded: HashSet<String> =
            history.iter().map(|attempt| attempt["attempt"].to_string()).collect();
        assert!(numbers.is_subset(&recorded), "{id} has an attempt that is not recorded");
        assert!(
            history[..history.len() - 1].iter().all(|it| it["error"].is_string()),
            "{id} was repeated for no reason"
        );
    }
}

#[test]
fn nothing_acknowledged_is_lost_and_every_repeat_is_explained() {
    let (kills, seed) = (setting("CRASH_KILLS", 25), setting("CRASH_SEED", 1));
    let key = ("ENCRYPTION_KEY", "made-up-key-for-the-crash-test-0123456789");
    let mut rig = Rig::with(3, &[("LEASE_MS", "1000"), ("FORWARD_TIMEOUT_MS", "500"), key]);
    let (app, port) = (unreliable_app(seed), rig.port);
    rig.scratch.set("PORT", &port.to_string());
    let endpoint = rig.endpoint(verified("github", &app));
    let retry = json!({ "maxAttempts": 100, "baseMs": 5, "maxDelayMs": 50 });
    let changed = rig.change(
        &endpoint,
        json!({
            "retry": retry,
            "respondFrom": { "destination": "default", "withinMs": 40 },
            "response": { "status": 200 },
        }),
    );
    let destination = format!("/api/destinations/{}", changed["destinations"][0]["id"].text());
    rig.patch(&destination, json!({ "transform": SCRIPT })).expect(200);

    let is_over = AtomicBool::new(false);
    let acknowledged: Vec<(String, String)> = scope(|scope| {
        let (endpoint, is_over) = (&endpoint, &is_over);
        let senders: Vec<_> = (0..SENDERS)
            .map(|sender| scope.spawn(move || send_steadily(sender, endpoint, port, is_over)))
            .collect();
        let havoc = scope.spawn(|| wreak_havoc(&mut rig, kills, &mut StdRng::seed_from_u64(seed))).join();
        is_over.store(true, SeqCst);
        havoc.unwrap();
        senders.into_iter().flat_map(|sender| sender.join().unwrap()).collect()
    });
    // Three attempts lost in a row make a delivery dead, by design; a replay then brings it in.
    let dead = rig.drained(&endpoint)["dead"].clone();
    rig.post(&format!("/api/endpoints/{endpoint}/replay"), json!({})).expect(200);
    let counts = rig.drained(&endpoint);

    let seen = app.seen();
    assert_repeats_have_causes(&rig, &app, &destination);
    let bodies: HashSet<&[u8]> = seen.iter().map(|request| &request.body[..]).collect();
    let mut lost = 0;
    for (id, body) in &acknowledged {
        let delivery = rig.delivery(id);
        assert!(
            delivery["bodyText"] == *body && bodies.contains(as_sent(body).as_bytes()),
            "{id} is damaged or never arrived"
        );
        let history = delivery["attemptHistory"].list();
        lost += history.iter().filter(|attempt| attempt["durationMs"].is_null()).count();
    }

    for status in ["captured", "pending", "duplicate", "delivered", "failed", "dead"] {
        let stored = rig.rows(&format!("delivery WHERE status = '{status}'"));
        assert_eq!(counts[status], stored, "{status}");
    }
    counts.has(json!({ "unresolved": 0, "failed": 0 }));
    rig.scratch.assert_file_is_sound();
    assert!(!acknowledged.is_empty());
    println!(
        "{kills} kills: {} acknowledged, {} requests at the app, {lost} attempts lost, {dead} dead and replayed",
        acknowledged.len(),
        seen.len()
    );
}

#[test]
fn with_everything_on_each_subject_keeps_its_order_and_its_newest_event_is_sent() {
    let (kills, seed) = (setting("CRASH_KILLS", 25), setting("CRASH_SEED", 1));
    let mut rig =
        Rig::with(3, &[("LEASE_MS", "1000"), ("FORWARD_TIMEOUT_MS", "500"), ("SPOOL_PATH", "spool")]);
    let (replayed, tokens) =
        (unreliable_app(seed + 2), App::new(|_| answer_with(200, "", r#"{"access_token":"made-up"}"#)));
    let auth =
        json!({ "type": "oauth2", "tokenUrl": tokens.url("/"), "clientId": "a", "clientSecret": "made-up" });
    let (in_order, debounced, port) = (unreliable_app(seed), unreliable_app(seed + 1), rig.port);
    rig.scratch.set("PORT", &port.to_string());
    let retry = json!({ "maxAttempts": 100, "baseMs": 5, "maxDelayMs": 50 });
    let endpoint =
        rig.endpoint(json!({ "split": "", "account": "/sender", "subject": "/subject", "retry": retry }));
    let destinations = [
        (&in_order, json!({ "name": "a", "ordered": "subject", "fair": true, "delayMs": 20, "auth": auth })),
        (&debounced, json!({ "name": "b", "debounce": { "waitMs": 50 } })),
        (&replayed, json!({ "name": "c", "retry": { "maxAttempts": 1 }, "autoReplay": true })),
    ]
    .map(|(app, fields)| (app, rig.destination(&endpoint, app, fields)));

    let is_over = AtomicBool::new(false);
    let send = |sender: usize| {
        let acknowledged = (0u64..).take_while(|_| !is_over.load(SeqCst)).filter(|number| {
            sleep(Duration::from_millis(50));
            let batch = json!(
                [0, 1].map(|subject| json!({ "sender": sender, "subject": subject, "number": number }))
            );
            let request = inbound(&endpoint).body(batch.to_string());
            Connection::try_open(port)
                .and_then(|mut it| it.send(&request))
                .is_some_and(|reply| reply.status() == 200)
        });
        acknowledged.collect::<Vec<u64>>()
    };
    let acknowledged: Vec<Vec<u64>> = scope(|scope| {
        let senders: Vec<_> = (0..SENDERS).map(|sender| scope.spawn(move || send(sender))).collect();
        let havoc = scope.spawn(|| wreak_havoc(&mut rig, kills, &mut StdRng::seed_from_u64(seed))).join();
        is_over.store(true, SeqCst);
        havoc.unwrap();
        senders.into_iter().map(|sender| sender.join().unwrap()).collect()
    });
    // An attempt that a frozen forwarder makes late is a repeat, so only the first sight of each counts.
    let first_seen = |app: &App, sender: usize, subject: usize| {
        let items = app.seen().into_iter().map(|request| request.text().parse::<Value>().unwrap()[0].clone());
        let (own, mut known) =
            (items.filter(|it| it["sender"] == sender && it["subject"] == subject), HashSet::new());
        own.map(|item| item["number"].as_u64().unwrap())
            .filter(|number| known.insert(*number))
            .collect::<Vec<_>>()
    };
    let subjects = || (0..SENDERS).flat_map(|sender| [(sender, 0), (sender, 1)]);
    until("the spool to empty", || rig.get("/metrics").text().contains("hookshelf_spooled_requests 0\n"));
    replayed.answer_from_now_on(200);
    rig.drained(&endpoint);
    for (sender, subject) in subjects() {
        assert!(first_seen(&in_order, sender, subject).is_sorted(), "one overtook another");
    }
    // Three attempts lost in a row make a delivery dead, by design; a replay then brings it in.
    rig.post(&format!("/api/endpoints/{endpoint}/replay"), json!({})).expect(200);
    rig.drained(&endpoint);
    for (sender, subject) in subjects() {
        let (sent, all) = (&acknowledged[sender], first_seen(&in_order, sender, subject));
        let all = HashSet::<u64>::from_iter(all);
        assert!(!sent.is_empty() && sent.iter().all(|number| all.contains(number)), "one never arrived");
        assert_eq!(first_seen(&debounced, sender, subject).iter().max(), all.iter().max());
        assert_eq!(first_seen(&replayed, sender, subject).len(), all.len());
    }
    destinations.iter().for_each(|(app, destination)| assert_repeats_have_causes(&rig, app, destination));
    assert!(in_order.seen().iter().all(|it| it.all("authorization") == ["Bearer made-up"]));
    rig.counts(&endpoint).has(json!({ "unresolved": 0 }));
    assert_eq!(rig.rows("place"), 0);
    println!("{kills} kills: {} batches acknowledged", acknowledged.concat().len());
}
