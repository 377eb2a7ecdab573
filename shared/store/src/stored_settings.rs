//! The form in which endpoints' and destinations' settings are stored.
//!
//! It is the API's JSON, secrets included, with two differences. An option at its default is left out, so a host that runs
//! the release before can read any settings that use no newer option. And a few fields have the names and places that the
//! first release gave them. They may be encrypted, so no migration can change that: it is done here, each time.

use hookshelf_base::exposed_json;
use hookshelf_core::model::{DestinationSettings, EndpointSettings};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

type Object = Map<String, Value>;

/// `original` and `always` were stored as the defaults, so they stand for today's. A choice of either has a suffix.
const FORMER_DEFAULTS: [(&str, &str); 2] = [("signing", "original"), ("dedupe", "always")];
const BY_CHOICE: &str = "-by-choice";
/// A destination keeps these in an object of their own.
const SHORTHAND: [&str; 3] = ["signing", "signingSecret", "holdWhenDown"];

pub(crate) trait StoredSettings: Default + Serialize + DeserializeOwned {
    fn to_stored(&self) -> Object;
    /// Turns what any release has stored into today's JSON.
    fn upgrade(stored: &mut Object);
}

impl StoredSettings for DestinationSettings {
    fn to_stored(&self) -> Object {
        let mut fields = chosen_fields(self);
        let shorthand: Object =
            SHORTHAND.iter().filter_map(|name| fields.shift_remove_entry(*name)).collect();
        fields.insert("shorthand".into(), shorthand.into());
        fields
    }

    fn upgrade(stored: &mut Object) {
        if let Some(Value::Object(shorthand)) = stored.shift_remove("shorthand") {
            stored.extend(shorthand);
        }
        upgrade_former_defaults(stored);
    }
}

impl StoredSettings for EndpointSettings {
    fn to_stored(&self) -> Object {
        let mut fields = chosen_fields(self);
        let scheme = fields.shift_remove("scheme");
        let headers =
            fields.get_mut("response").and_then(|response| response.as_object_mut()?.shift_remove("headers"));
        fields.extend(scheme.map(|scheme| ("schemeSettings".into(), scheme)));
        fields.extend(headers.map(|headers| ("responseHeaders".into(), headers)));
        fields.insert("forDefault".into(), chosen_fields(&self.for_default).into());
        fields
    }

    fn upgrade(stored: &mut Object) {
        if let Some(scheme) = stored.shift_remove("schemeSettings") {
            stored.insert("scheme".into(), scheme);
        }
        if let (Some(headers), Some(Value::Object(response))) =
            (stored.shift_remove("responseHeaders"), stored.get_mut("response"))
        {
            response.insert("headers".into(), headers);
        }
        stored.get_mut("forDefault").and_then(Value::as_object_mut).map(upgrade_former_defaults);
        upgrade_former_defaults(stored);
    }
}

/// Those that are not at their defaults.
fn chosen_fields<T: Default + Serialize>(settings: &T) -> Object {
    let (mut fields, usual) = (exposed_json(settings), exposed_json(&T::default()));
    let mut fields = fields.as_object_mut().map(std::mem::take).unwrap_or_default();
    // The release before has another default for `dedupe`.
    fields.retain(|name, value| usual[name] != *value || name == "dedupe");
    for (name, former) in FORMER_DEFAULTS {
        if let Some(value) = fields.get_mut(name).filter(|value| **value == former) {
            *value = json!(format!("{former}{BY_CHOICE}"));
        }
    }
    fields
}

fn upgrade_former_defaults(stored: &mut Object) {
    for (name, former) in FORMER_DEFAULTS {
        match stored.get(name).and_then(Value::as_str).and_then(|value| value.strip_prefix(former)) {
            Some("") => drop(stored.shift_remove(name)),
            Some(BY_CHOICE) => stored[name] = former.into(),
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn assert_stored_as<T: StoredSettings>(given: Value, stored: Value) {
        let settings: T = serde_json::from_value(given).unwrap();
        let mut fields = settings.to_stored();
        assert_eq!(json!(fields), stored);
        T::upgrade(&mut fields);
        assert_eq!(
            exposed_json(&serde_json::from_value::<T>(fields.into()).unwrap()),
            exposed_json(&settings)
        );
    }

    #[test]
    fn only_chosen_options_are_stored_and_under_the_released_names() {
        assert_stored_as::<DestinationSettings>(
            json!({ "url": "http://a:b@app/", "signing": "original", "signingSecret": "s", "ordered": false }),
            json!({ "url": "http://a:b@app/", "shorthand": { "signing": "original-by-choice", "signingSecret": "s" } }),
        );
        assert_stored_as::<EndpointSettings>(
            json!({
                "scheme": { "verifyToken": "s" },
                "response": { "status": 303, "headers": { "Location": "/" } },
                "dedupe": "always",
                "forDefault": { "holdWhenDown": true },
            }),
            json!({
                "schemeSettings": { "verifyToken": "s" },
                "response": { "status": 303 },
                "responseHeaders": { "Location": "/" },
                "dedupe": "always-by-choice",
                "forDefault": { "holdWhenDown": true },
            }),
        );
    }
}
