//! The routes, fields, commands, flags, settings and metrics that the released manual shows are all still there.

use super::recorded;
use crate::harness::*;

/// The released OpenAPI document and the present one.
struct Documents(Value, Value);

fn resolved<'d>(document: &'d Value, part: &'d Value) -> &'d Value {
    part["$ref"].as_str().map_or(part, |target| document.pointer(&target[1..]).unwrap())
}

impl Documents {
    /// Whether all that a released part says is still said, and a request needs nothing more. Schemas may be renamed.
    fn keeps(&self, released: &Value, present: &Value, is_request: bool) -> bool {
        let (released, present) = (resolved(&self.0, released), resolved(&self.1, present));
        match (released, present) {
            (Value::Object(_), _) if is_request && released["required"] != present["required"] => false,
            // What had one type may now have others too.
            (Value::Object(fields), _)
                if fields.len() == 1 && fields.contains_key("type") && present["oneOf"].is_array() =>
            {
                fields["type"]
                    .as_array()
                    .map_or(std::slice::from_ref(&fields["type"]), Vec::as_slice)
                    .iter()
                    .all(|kind| present.to_string().contains(&format!("\"type\":{kind}")))
            }
            (Value::Object(fields), _) => {
                fields.iter().all(|(name, value)| match (name.as_str(), &present[name]) {
                    // A response may promise more than it did.
                    ("minimum", higher) if !is_request => higher.as_f64() >= value.as_f64(),
                    ("pattern", Value::String(wider)) => wider.contains(value.text().trim_start_matches('^')),
                    (_, present) => self.keeps(value, present, is_request || name == "requestBody"),
                })
            }
            (Value::Array(items), Value::Array(now)) => {
                items.iter().all(|item| now.iter().any(|candidate| self.keeps(item, candidate, is_request)))
            }

            _ => released == present,
        }
    }
}

#[test]
fn routes_fields_and_metrics() {
    let rig = Rig::with(0, &[]);
    let documents = Documents(recorded("surface.json"), rig.get("/api/openapi.json").expect(200));
    for (path, released) in documents.0["paths"].as_object().unwrap() {
        assert!(documents.keeps(released, &documents.1["paths"][path], false), "{path}");
    }
    let metrics = rig.get("/metrics").text();
    for metric in documents.0["metrics"].list() {
        assert!(metrics.contains(&format!("# TYPE {}\n", metric.text())), "{metric}");
    }
}

#[test]
fn commands_and_flags() {
    let scratch = Scratch::new(&[]);
    for (command, flags) in recorded("surface.json")["flags"].as_object().unwrap() {
        let arguments: Vec<&str> = command.split_whitespace().chain(["-h"]).collect();
        let help = scratch.run(&arguments).success();
        let words: Vec<&str> = help.split([' ', ',', '\n', '[']).collect();
        for flag in flags.list() {
            assert!(words.contains(&flag.text()), "{command} {flag}");
        }
    }
}

#[test]
fn settings() {
    let surface = recorded("surface.json");
    // An empty value counts as unset, and an unknown name gets a warning all the same.
    let names = surface["settings"].list().iter().map(|name| (name.text(), ""));
    let settings: Vec<_> = names.chain([("PORT", "0"), ("MADE_UP", "")]).collect();
    let mut rig = Rig::start(Scratch::on_sqlite(&settings), 0);
    rig.receiver.signal(Signal::TERM);
    assert!(rig.receiver.exit().success());
    let log = rig.receiver.log();
    let unknown: Vec<&str> = log.lines().filter(|line| line.contains("not a setting")).collect();
    assert!(unknown.len() == 1 && unknown[0].contains("MADE_UP"), "{log}");
}
