use proptest::prelude::*;

use crate::model::drives_terminal;
use crate::rules::cause::{error_line, without_variable_parts};

#[test]
fn the_telling_line_is_found_in_json_text_and_html() {
    let traceback = "Traceback (most recent call last):\n  File \"app.py\", line 9\n    \
                     x['tax_id']\nKeyError: 'tax_id'\n";
    let express = "<!DOCTYPE html><html><head><title>Error</title><style>a{}</style></\
                   head><body><pre>TypeError: Cannot read &#39;id&#39;<br> &nbsp;at \
                   /app.js:3:1</pre></body></html>";
    for (response, line) in [
        (r#"{"error":"KeyError: tax_id","requestId":"r1"}"#, "KeyError: tax_id"),
        (r#"{"error":{"code":7,"message":"no such order"}}"#, "no such order"),
        (r#"{"status":500,"error":"Internal Server Error","message":"pool is empty"}"#, "pool is empty"),
        (r#"{"errorType":"Timeout","errorMessage":"after 3 s","trace":["cut off here"#, "Timeout: after 3 s"),
        (r#"{"errors":["amount is missing"]}"#, "amount is missing"),
        (traceback, "KeyError: 'tax_id'"),
        ("\u{feff}500 Internal Server Error\r\nthe disk is full\r\n", "the disk is full"),
        (express, "TypeError: Cannot read 'id'"),
        ("<html><script>let a = 1</script><h1>502 Bad Gateway</h1></html>", "502 Bad Gateway"),
        ("red \x1b[31malert", "red [31malert"),
    ] {
        assert_eq!(error_line(response).as_deref(), Some(line));
    }
    assert_eq!(error_line(" \n"), None);
}

#[test]
fn one_bug_reads_the_same_whatever_its_ids_and_times() {
    for (one, other) in [
        ("no order 17 for cus_NffrFeUfNVkRib", "no order 90412 for cus_A1b2C3d4"),
        ("failed at 2026-12-26T02:14:07Z", "failed at 2027-01-02T11:00:59.120Z"),
        ("at Sat, 26 Dec 2026 02:14:07 GMT", "at Mon, 04 Jan 2027 11:00:00 GMT"),
        ("job 3f2504e0-4f89-11d3-9a0c-0305e82c3301 died", "job deadbeef-aaaa-bbbb-cccc-00000000000a died"),
        ("unknown user ann@example.com", "unknown user bo.b@example.org"),
    ] {
        assert_eq!(without_variable_parts(one), without_variable_parts(other));
    }
    assert_ne!(without_variable_parts("KeyError: tax_id"), without_variable_parts("KeyError: customer_name"));
}

proptest! {
    #[test]
    fn any_response_gives_one_short_and_harmless_line(
        response in r#"([<>{}\[\]":\\\n\x1b é/]|error|pre|script|\PC){0,600}"#,
    ) {
        let line = error_line(&response).unwrap_or_default();
        prop_assert!(line.chars().count() <= 301 && !line.contains(drives_terminal));
        prop_assert!(without_variable_parts(&line).len() <= 2 * line.len());
    }
}
