//! Common slips are refused with their cause, before they lose anything.

use crate::harness::*;

fn apply(rig: &Rig, file: &str, flags: &str) -> Process {
    std::fs::write(rig.scratch.path("hooks.toml"), format!("[[endpoints]]\nname = 'shop'\n{file}")).unwrap();
    rig.client(format!("apply hooks.toml {flags}").trim())
}

#[test]
fn apply_needs_force_to_lose_anything_and_renames_by_id() {
    let rig = Rig::with(0, &[]);
    let verified = "provider = 'github'\nsecret = '${SECRET}'\n";
    let destination = |name: &str, more: &str| {
        format!("[[endpoints.destinations]]\nname = '{name}'\nurl = '{NOWHERE}'\n{more}")
    };
    apply(&rig, &(verified.to_owned() + &destination("a", "paused = true")), "").success();
    let shop = rig.client_json("endpoints show shop");
    let (endpoint, id) = (shop["id"].text(), shop["destinations"][0]["id"].text());
    rig.send(&github(endpoint, SECRET, "1", "{}")).expect(200);
    assert!(!rig.client("endpoints export").success().contains("paused"));

    for file in [destination("a", ""), verified.to_owned() + &destination("b", "")] {
        assert!(apply(&rig, &file, "").failure().contains("--force"), "{file}");
    }
    apply(&rig, &(verified.to_owned() + &destination("b", &format!("id = '{id}'"))), "").success();
    rig.read_endpoint(endpoint)["destinations"][0].has(json!({ "id": id, "name": "b", "pending": 1 }));

    // Another server has other ids.
    let other = Rig::with(0, &[]);
    std::fs::write(
        other.scratch.path("all.toml"),
        rig.client("endpoints export").success().replace("SHOP_SECRET", "SECRET"),
    )
    .unwrap();
    other.destination(&other.endpoint(json!({})), &App::always(200), json!({}));
    other.client("apply all.toml").success();
    assert_eq!(other.read_endpoint(endpoint)["destinations"].each("name"), json!(["b"]));

    apply(&rig, "", "--force").success();
    rig.read_endpoint(endpoint).has(json!({ "provider": null, "destinations": [] }));
}

#[test]
fn a_value_is_never_taken_with_what_stands_around_it() {
    let rig = Rig::with(0, &[]);
    assert!(apply(&rig, "provider = 'stripe'\nsecret = '$STRIPE_SECRET'", "").failure().contains("${NAME}"));
    for (text, cause) in [
        ("SECRET=abc\n", "NAME="),
        ("github_secret=abc", "NAME="),
        ("SECRET: abc", "NAME:"),
        ("# mine\nabc\n", "comment"),
        ("abc \n", "white space"),
        ("'abc'", "quotes"),
    ] {
        std::fs::write(rig.scratch.path("secret"), text).unwrap();
        let refusal = rig.client("endpoints add a --provider github --secret-file secret").failure();
        assert!(refusal.contains(cause) && !refusal.contains("abc"), "{refusal}");
    }
    assert!(
        Scratch::on_sqlite(&[("DB_PATH", "\"h.sqlite\"")]).run(&["receiver"]).failure().contains("quotes")
    );
    let ambiguous = json!({ "name": "a", "forwardUrl": "http://relay:2024/Spring@app/hook" });
    let refusal = rig.post("/api/endpoints", ambiguous).error(400).to_string();
    assert!(refusal.contains("ercent-encode") && !refusal.contains("Spring"), "{refusal}");
    rig.post("/api/endpoints", json!({ "name": "a", "provider": "wise", "secret": "x" })).error(400);
}

#[test]
fn a_new_database_is_named_and_so_is_a_call_to_an_empty_one() {
    let rig = Rig::on_sqlite(0);
    rig.receiver.logged(rig.scratch.path("data/hookshelf.sqlite").to_str().unwrap());
    rig.send(&inbound("0123456789abcdef")).error(404);
    rig.receiver.logged("no endpoint");
}

#[test]
fn a_time_that_is_shown_can_be_given_back() {
    let rig = Rig::with(0, &[]);
    let id = rig.deliver(&rig.endpoint(json!({})), "x");
    let in_new_york = |more: &[&str]| {
        let mut command = rig.client_command("search");
        command.args(more).env("TZ", "EST5EDT,M3.2.0,M11.1.0");
        Process::spawn(command).success()
    };
    let shown = in_new_york(&[]);
    assert!(in_new_york(&["--since", &shown[..19]]).contains(&id));
    assert!(!in_new_york(&["--until", &shown[..19]]).contains(&id));
}

#[test]
fn the_command_that_failures_prints_works_also_for_a_deleted_destination() {
    let (rig, app) = (Rig::new(), App::always(400));
    let endpoint = rig.endpoint(json!({}));
    let old = rig.destination(&endpoint, &app, json!({ "name": "old" }));
    rig.finished(&rig.deliver(&endpoint, "x"));
    let printed = || rig.client("failures").success().split("hookshelf ").nth(2).unwrap().trim().to_owned();
    let first = printed();
    assert!(rig.client(&first).failure().contains("failed again"));
    rig.delete(&old).expect(204);
    rig.destination(&endpoint, &app, json!({ "name": "new" }));
    app.answer_from_now_on(200);
    assert!(rig.client(&first).failure().contains("not replayed"));
    rig.client(&printed()).success();
    assert_eq!(rig.counts(&endpoint)["unresolved"], 0);
}

#[test]
fn an_app_that_speaks_only_http_2_is_named() {
    let (rig, settings_frame) = (Rig::new(), b"\0\0\0\x04\0\0\0\0\0\0\0\x08\x07\0\0\0\0\0\0\0\0\0\0\0\0\x01");
    rig.finished(&rig.deliver(&rig.relay(&App::raw(settings_frame.into())), "x"))["attemptHistory"][0]["error"].mentions("HTTP/2");
}

#[test]
fn an_apps_error_in_brotli_is_readable() {
    let rig = Rig::new();
    let head = b"HTTP/1.1 400 X\r\ncontent-encoding: br\r\ncontent-length: 9\r\n\r\n";
    let app = App::raw([head, &b"\x0b\x02\x80broke\x03"[..]].concat());
    let failed = rig.finished(&rig.deliver(&rig.relay(&app), "x"));
    assert_eq!(failed["attemptHistory"][0]["responseBody"], "broke");
}

#[test]
fn a_long_decimal_in_a_filter_is_never_rounded() {
    let rig = Rig::with(0, &[]);
    let with_amount = |amount: &str| {
        let file =
            format!("[[endpoints.destinations]]\nname = 'a'\nurl = '{NOWHERE}'\nfilter.body.'/n' = {amount}");
        apply(&rig, &file, "").success();
        rig.client("endpoints export")
    };
    assert!(with_amount("+1_0.50").success().contains("10.5"));
    assert!(with_amount("0.123456789012345678901").failure().contains("long number"));
    rig.client_json("endpoints show shop").mentions("0.123456789012345678901");
}

#[test]
fn replaying_a_request_from_a_denied_address_needs_a_yes() {
    let (rig, app) = (Rig::new(), App::always(200));
    let endpoint = rig.endpoint(json!({ "allowedAddresses": ["192.0.2.1"], "forwardUrl": app.url("/") }));
    let id = rig.deliver(&endpoint, "x");
    assert!(rig.client(&format!("replay {id}")).failure().contains("forged"));
    rig.client(&format!("replay {id} --yes --wait")).success();
    assert_eq!(app.count(), 1);
}

#[test]
fn a_rate_beyond_any_number_is_refused_and_lifts_no_limit() {
    let rig = Rig::with(0, &[]);
    let path = rig.destination(&rig.endpoint(json!({})), &App::always(200), json!({ "maxPerSecond": 5 }));
    rig.send(&Message::request("PATCH", &path).body(r#"{"maxPerSecond":1e999}"#)).error(400);
    assert_eq!(rig.get(&path).expect(200)["maxPerSecond"], 5);
}
