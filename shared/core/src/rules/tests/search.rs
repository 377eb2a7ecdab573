use std::io::Write;

use hookshelf_base::Headers;
use hookshelf_base::body::Body;
use proptest::prelude::*;

use crate::model::{DeliveryId, Target};
use crate::rules::search::{Content, Search, Snippet};

fn find(terms: &str, body: &[u8]) -> Option<Snippet> {
    let headers = Headers::from_iter([("X-Shop", "main"), ("X-Gitlab-Token", "hunter2")]);
    let target = Target("/in/0123456789abcdef0123456789abcdef/Caf%C3%A9?tenant=acme+corp".into());
    let body = &Body::read(&headers, body);
    let content = Content {
        id: DeliveryId(7),
        event_id: Some("evt_9"),
        target: &target,
        headers: &headers,
        body,
        others: &[],
    };
    terms.parse::<Search>().unwrap().find(&content, &mut Vec::new())
}

fn gzip(body: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    encoder.write_all(body).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn terms_are_found_as_people_type_them() {
    let json = br#"{"order":1042,"total":10420,"name":"Jos\u00e9 \"Pepe\" Ruiz","url":"https:\/\/a\/b","paid":true}"#;
    let form = b"text=card+declined&payload=%7B%22action%22%3A%22opened%22%7D";
    for (body, matching, others) in [
        (
            &json[..],
            &["JOSÉ", "ruiz 1042", "https://a/b", "/order=1042", "/paid=true", "\"order\":1042"][..],
            &["/order=104", "/total=1042", "ruiz absent"][..],
        ),
        (&gzip(json), &["josé", "/order=1042"], &["absent"]),
        (
            form,
            &["\"card declined\"", "“Card Declined”", "/action=opened", "/text=\"card declined\""],
            &["\"declined card\""],
        ),
        (b"", &["EVT_9", "café", "\"acme corp\"", "header:X-SHOP=main"], &["header:x-shop=mai", "main"]),
        (b"", &[], &["header:x-gitlab-token=hunter2", "header:x-gitlab-token=***", "hunter2"]),
    ] {
        for terms in matching {
            assert!(find(terms, body).is_some(), "{terms}");
        }
        for terms in others {
            assert!(find(terms, body).is_none(), "{terms}");
        }
    }
}

#[test]
fn a_body_that_cannot_be_read_to_its_end_is_told_apart() {
    let packed = gzip(&b"early ".repeat(3));
    assert!(Body::read(&Headers::default(), &packed[..packed.len() - 6]).unreadable().is_some());
}

#[test]
fn a_bad_search_names_its_term() {
    for (terms, named) in [
        (" ", "empty"),
        ("a \"\"", "\"\""),
        ("a \"b c", "\"b c"),
        ("/id=", "/id="),
        ("header:x", "header:x"),
        ("/a~9=1", "/a~9=1"),
    ] {
        assert!(terms.parse::<Search>().unwrap_err().contains(named), "{terms}");
    }
}

proptest! {
    #[test]
    fn any_word_of_a_body_is_found_and_marked(
        before in any::<Vec<u8>>(),
        word in "[a-zA-Zéжß]{1,20}",
        after in any::<Vec<u8>>(),
    ) {
        let body = [b"x", &before[..], b" ", word.as_bytes(), b" ", &after].concat();
        let snippet = find(&word, &body).unwrap();
        prop_assert_eq!(snippet.matched.to_lowercase(), word.to_lowercase());
        prop_assert!(snippet.text.contains(&snippet.matched) && snippet.text.len() < 250);
    }

    #[test]
    fn no_search_causes_a_panic(terms in r#"(["/=~: “é\\]|header:|\PC){0,30}"#, body in any::<Vec<u8>>()) {
        match terms.parse::<Search>() {
            Ok(_) => prop_assert_eq!(find(&terms, &body), find(&terms, &body)),
            Err(problem) => prop_assert!(!problem.is_empty()),
        }
    }
}
