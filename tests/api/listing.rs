//! Paging through deliveries.

use crate::harness::*;

#[test]
fn pages_are_newest_first_and_new_arrivals_do_not_shift_them() {
    let rig = Rig::with(0, &[]);
    let endpoint = rig.endpoint(json!({}));
    let ids = ["a", "b", "c", "d"].map(|body| rig.deliver(&endpoint, body));
    let page =
        |query: &str| rig.get(&format!("/api/endpoints/{endpoint}/deliveries?limit=2&{query}")).expect(200);
    let first = page("before=");
    assert_eq!(first["deliveries"].each("id"), json!([ids[3], ids[2]]));
    rig.deliver(&endpoint, "e");
    let second = page(&format!("before={}", first["nextBefore"].text()));
    assert_eq!(
        (second["deliveries"].each("id"), &second["nextBefore"]),
        (json!([ids[1], ids[0]]), &Value::Null)
    );

    rig.flood(&endpoint, 60);
    assert_eq!(rig.list(&endpoint, "").list().len(), 50);
}

#[test]
fn a_bad_parameter_is_named() {
    let rig = Rig::with(0, &[]);
    for query in
        ["before=junk", "limit=0", "limit=501", "limit=x", "status=gone", "since=yesterday", "colour=red"]
    {
        rig.get(&format!("/api/deliveries?{query}")).error(400)["message"]
            .mentions(query.split('=').next().unwrap());
    }
}

#[test]
fn a_status_is_listed_in_order_through_many_endpoints_of_uneven_size() {
    let rig = Rig::with(0, &[]);
    let endpoints = Vec::from_iter((0..40).map(|_| rig.endpoint(json!({}))));
    let sent = Vec::from_iter(
        (0..200).map(|number| rig.deliver(&endpoints[if number % 100 < 60 { 0 } else { number % 40 }], "x")),
    );
    for limit in [7, 90] {
        let (mut listed, mut before) = (Vec::new(), String::new());
        while listed.len() < sent.len() {
            let page = rig.get(&format!("/api/deliveries?status=captured&limit={limit}{before}")).expect(200);
            listed.extend(page["deliveries"].list().iter().map(|it| it["id"].text().to_owned()));
            before = format!("&before={}", listed.last().unwrap());
        }
        listed.reverse();
        assert_eq!(listed, sent);
    }
}
