//! What goes out equals what came in.

use data_encoding::BASE64;

use crate::harness::*;

#[test]
fn bodies_are_verified_stored_forwarded_and_replayed_byte_for_byte() {
    let (rig, app) = (Rig::new(), App::always(200));
    let endpoint = rig.endpoint(verified("github", &app));
    let gzip = b"\x1f\x8b\x08\0\0\0\0\0\0\x03\xab\xae\x05\0\x43\xbf\xa6\xa3\x02\0\0\0";
    let multipart =
        b"--b\r\nContent-Disposition: form-data; name=\"f\"\r\n\r\n\x89PNG\r\n\x1a\n\0\r\n--b--\r\n";
    let cases: [(&str, &str, &[u8]); 6] = [
        ("content-type", "application/json", b"{ \"b\":1.0,\n\"a\":\"\\u00e9\" }"),
        ("content-type", "text/plain", "\u{feff}🪝\r\n".as_bytes()),
        ("content-type", "application/x-www-form-urlencoded", b"name=Jos\xE9"),
        ("content-type", "multipart/form-data; boundary=b", multipart),
        ("content-encoding", "gzip", gzip),
        ("content-type", "text/plain", b""),
    ];
    for (number, (name, value, body)) in cases.into_iter().enumerate() {
        let id = rig.send(&github(&endpoint, SECRET, &number.to_string(), body).with(name, value)).id();
        let text = str::from_utf8(body).ok();
        rig.finished(&id)
            .has(json!({ "status": "delivered", "bodyBase64": BASE64.encode(body), "bodyText": text }));
        let download = rig.get(&format!("/api/deliveries/{id}/body"));
        assert_eq!(download.body, body);
        assert_eq!(download.all("content-type"), ["application/octet-stream"]);
        assert_eq!(download.all("x-content-type-options"), ["nosniff"]);
        assert!(download.all("content-disposition")[0].starts_with("attachment"));

        rig.replay(&id, json!({})).expect(201);
        for sent in &app.received(2 * number + 2)[2 * number..] {
            assert_eq!((&sent.body[..], sent.all(name)), (body, vec![value.to_owned()]));
            assert_eq!(sent.all("content-length"), [body.len().to_string()]);
        }
    }
}

#[test]
fn the_sub_path_and_query_follow_the_destinations_own() {
    let (rig, app) = (Rig::new(), App::always(200));
    let endpoint = rig.relay_to(&app.url("/hook?token=t"));
    for (number, (rest, expected)) in [
        ("?url=git%40h:r.git&a=1&a=2", "/hook?token=t&url=git%40h:r.git&a=1&a=2"),
        ("/a%2Fb/c", "/hook/a%2Fb/c?token=t"),
        ("/../%2e%2e/admin", "/hook/admin?token=t"),
        ("/a//{b}/?q=[1]|%zz", "/hook/a//{b}/?token=t&q=[1]|%zz"),
    ]
    .into_iter()
    .enumerate()
    {
        rig.send(&Message::request("PUT", &format!("/in/{endpoint}{rest}"))).expect(200);
        assert_eq!(app.received(number + 1)[number].first_line, format!("PUT {expected} HTTP/1.1"));
    }
}

#[test]
fn headers_are_stored_in_wire_order() {
    let rig = Rig::with(0, &[]);
    let mut request =
        inbound(&rig.endpoint(json!({}))).with("Host", "hooks.example").with("Content-Length", "0");
    for number in 0..80 {
        request = request.with(
            &format!("X-{}", number * 7 % 31),
            if number % 9 == 0 { "".into() } else { number.to_string() },
        );
    }
    let lower =
        |(name, value): &(String, Vec<u8>)| json!([name.to_lowercase(), str::from_utf8(value).unwrap()]);
    let expected: Value = request.headers.iter().map(lower).collect();
    assert_eq!(rig.delivery(&rig.send(&request).id())["headers"], expected);
}

#[test]
fn the_app_gets_every_header_but_those_of_the_connection() {
    let (rig, app) = (Rig::new(), App::always(200));
    let request = inbound(&rig.relay(&app))
        .with("Host", "hooks.example")
        .with("X-Forwarded-For", "192.0.2.1")
        .with("X-Name", b"Jos\xE9")
        .with("X-Forwarded-For", "192.0.2.2")
        .with("Connection", "keep-alive, X-Private")
        .with("X-Private", "1")
        .with("X-Hookshelf-Attempt", "7")
        .with("Expect", "100-continue")
        .with("Transfer-Encoding", "chunked")
        .body("1\r\na\r\n1\r\nb\r\n0\r\n\r\n");
    let mut connection = Connection::open(rig.port);
    connection.send(&request).unwrap().expect(100);
    let id = connection.answer().unwrap().id();

    let sent = &app.received(1)[0];
    let mut names: Vec<&str> = sent.headers.iter().map(|(name, _)| name.as_str()).collect();
    names.sort();
    assert_eq!(
        names.join(" "),
        "content-length date host x-forwarded-for x-forwarded-for x-hookshelf-attempt x-hookshelf-delivery x-name"
    );
    assert_eq!(sent.all("host"), [format!("127.0.0.1:{}", app.port)]);
    assert_eq!(sent.all("x-forwarded-for"), ["192.0.2.1", "192.0.2.2"]);
    assert!(sent.headers.contains(&("x-name".into(), b"Jos\xE9".into())));
    assert_eq!(
        (sent.id(), sent.all("x-hookshelf-attempt"), sent.text()),
        (id.clone(), vec!["1".into()], "ab".into())
    );
    let stored = &rig.delivery(&id)["headers"];
    assert_eq!([&stored[0], &stored[2]], [&json!(["host", "hooks.example"]), &json!(["x-name", "José"])]);
}

#[test]
fn a_password_in_the_url_reaches_the_app_and_nothing_else() {
    let (rig, app) = (Rig::with(1, &[("LOG_LEVEL", "trace")]), App::always(500));
    let endpoint = rig.relay_to(&format!("http://me:hunter%402@127.0.0.1:{}/", app.port));
    let shown = rig.read_endpoint(&endpoint);
    assert_eq!(shown["forwardUrl"], format!("http://me:***@127.0.0.1:{}/", app.port));
    rig.change(&endpoint, shown.clone());

    let delivery = rig.finished(&rig.send(&inbound(&endpoint).with("Authorization", "Bearer theirs")).id());
    assert_eq!(app.seen()[0].all("authorization"), [format!("Basic {}", BASE64.encode(b"me:hunter@2"))]);
    assert!(
        !format!("{shown}{delivery}{}{}", rig.receiver.log(), rig.forwarders[0].log()).contains("hunter")
    );
}
