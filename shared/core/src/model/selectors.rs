//! Reads whose event a request is, what it is about, and when it happened.

use std::collections::HashMap;

use hookshelf_base::json::{MOST_POINTER_STEPS, Pointers, is_pointer, scalar};
use hookshelf_base::{Invalid, Time, check_header_name};
use hookshelf_signature::{OneOrMore, UsualSelectors};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{DeliveryId, EndpointSettings, Payload};

const MOST_SELECTORS: usize = 8;
const LONGEST_SELECTOR: usize = 500;
/// A longer value counts as none.
const LONGEST_LABEL: usize = 200;
const HEADER_PREFIX: &str = "header:";
/// As seconds this is in the year 5138, and as milliseconds in 1973.
const FIRST_MILLISECONDS: f64 = 1e11;
const LAST_MILLISECONDS: f64 = FIRST_MILLISECONDS * 1000.0;

/// An endpoint's selectors: its own, or else its provider's.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Selectors {
    pub account: Vec<String>,
    pub subject: Vec<String>,
    pub event_time: Vec<String>,
    is_subject_usual: bool,
    /// Where batches are split, a pointer is tried on the item first.
    item_prefix: Option<String>,
}

/// What the selectors found in one request.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Labels {
    pub account: Option<String>,
    pub subject: Option<String>,
    /// Where the provider's usual subject is a customer, the event's own object, such as one of their invoices.
    pub object: Option<String>,
    /// In microseconds since the Unix epoch.
    pub event_time: Option<i64>,
    /// For an item, when its batch arrived.
    pub batch_arrival: Option<Time>,
}

/// What the selectors find in a stored event.
#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Previewed {
    pub id: DeliveryId,
    pub event_type: Option<String>,
    pub account: Option<String>,
    pub subject: Option<String>,
    pub event_time: Option<Time>,
}

/// Made once for many requests.
pub struct LabelReader {
    selectors: Selectors,
    /// Each has its index in [`Selectors::all`], and whether it starts at an item.
    pointers: Pointers<(usize, bool)>,
}

fn listed(given: &OneOrMore) -> Vec<String> {
    let texts = match given {
        OneOrMore::One(text) => std::slice::from_ref(text),
        OneOrMore::More(texts) => texts,
    };
    texts.iter().map(|text| text.trim().into()).collect()
}

fn header_of(selector: &str) -> Option<&str> {
    let (prefix, name) = selector.split_at_checked(HEADER_PREFIX.len())?;
    prefix.eq_ignore_ascii_case(HEADER_PREFIX).then(|| name.trim())
}

impl Previewed {
    pub fn new(
        id: DeliveryId,
        event_type: Option<String>,
        Labels { account, subject, event_time, .. }: Labels,
    ) -> Self {
        Self { id, event_type, account, subject, event_time: event_time.map(|micros| Time(micros / 1000)) }
    }
}

impl EndpointSettings {
    /// A provider's own selectors need no check, and rightly find nothing in some of its events.
    pub fn has_own_selectors(&self) -> bool {
        self.account.is_some() || self.subject.is_some() || self.event_time.is_some()
    }

    /// One for each of the endpoint's own options that finds nothing in any of these events.
    pub fn selector_warnings(&self, recent: &[Previewed]) -> Vec<String> {
        let options = [
            ("account", &self.account, recent.iter().any(|it| it.account.is_some())),
            ("subject", &self.subject, recent.iter().any(|it| it.subject.is_some())),
            ("eventTime", &self.event_time, recent.iter().any(|it| it.event_time.is_some())),
        ];
        let in_vain = options.into_iter().filter(|(_, own, has_found)| {
            !has_found && !recent.is_empty() && own.as_ref().is_some_and(|own| !listed(own).is_empty())
        });
        in_vain
            .map(|(name, ..)| {
                format!("{name} finds nothing in recent deliveries. Check its selectors against one.")
            })
            .collect()
    }

    pub fn selectors(&self) -> Selectors {
        let UsualSelectors { account, subject, event_time } =
            self.provider.map(|provider| provider.usual_selectors()).unwrap_or_default();
        let chosen = |own: &Option<OneOrMore>, usual: &[&str]| {
            own.as_ref().map_or_else(|| usual.iter().map(|it| (*it).into()).collect(), listed)
        };
        Selectors {
            account: chosen(&self.account, account),
            subject: chosen(&self.subject, subject),
            event_time: chosen(&self.event_time, event_time),
            is_subject_usual: self.subject.is_none(),
            item_prefix: self.item_prefix(),
        }
    }

    pub fn check_selectors(&self) -> Result<(), Invalid> {
        let Selectors { account, subject, event_time, .. } = self.selectors();
        for (field, selectors) in [("account", account), ("subject", subject), ("eventTime", event_time)] {
            if selectors.len() > MOST_SELECTORS || selectors.iter().any(|it| it.len() > LONGEST_SELECTOR) {
                let problem = format!(
                    "give at most {MOST_SELECTORS} selectors, of up to {LONGEST_SELECTOR} bytes each"
                );
                return Err(Invalid::new(field, problem));
            }
            for selector in selectors.iter().filter(|selector| !is_pointer(selector)) {
                let problem = format!(
                    "{selector:?} is no selector. Give a JSON pointer of at most {MOST_POINTER_STEPS} steps, such as \
                     /data/id, or header:Name"
                );
                check_header_name(field, header_of(selector).ok_or_else(|| Invalid::new(field, problem))?)?;
            }
        }
        Ok(())
    }
}

impl Selectors {
    fn all(&self) -> impl Iterator<Item = &String> {
        self.account.iter().chain(&self.subject).chain(&self.event_time)
    }

    pub fn is_empty(&self) -> bool {
        self.all().next().is_none()
    }

    /// Whether they can find an account or a subject.
    pub fn can_label(&self) -> bool {
        !(self.account.is_empty() && self.subject.is_empty())
    }

    pub fn reader(self) -> LabelReader {
        let mut pointers = Pointers::default();
        for (index, pointer) in self.all().enumerate().filter(|(_, selector)| is_pointer(selector)) {
            pointers.add(pointer, (index, false));
            self.item_prefix
                .iter()
                .for_each(|prefix| pointers.add(&format!("{prefix}{pointer}"), (index, true)));
        }
        LabelReader { selectors: self, pointers }
    }
}

impl LabelReader {
    /// It adds the length of the body, as unpacked, to `bytes_read`.
    pub fn read(&self, payload: &Payload, bytes_read: &mut usize) -> Labels {
        let usable = |value: Option<String>| value.filter(|value| (1..=LONGEST_LABEL).contains(&value.len()));
        let of_header = |selector: &String| usable(payload.headers.text(header_of(selector)?));
        let mut values: Vec<Option<String>> = self.selectors.all().map(of_header).collect();
        if !self.pointers.is_empty() {
            let (body, mut found) = (payload.read_body(), HashMap::new());
            *bytes_read += body.bytes().len();
            self.pointers.find_in_body(&body, &mut |text, labels| {
                let value = usable(scalar(text));
                for label in labels {
                    // A batch about several customers is no one customer's, and another must not take its place.
                    found
                        .entry(*label)
                        .or_insert_with(|| value.clone())
                        .take_if(|first| Some(&*first) != value.as_ref());
                }
            });
            for (index, value) in values.iter_mut().enumerate() {
                let of_item = found.remove(&(index, true)).flatten().filter(|_| payload.is_item());
                *value = value.take().or(of_item).or(found.remove(&(index, false)).flatten());
            }
        }
        let (accounts, rest) = values.split_at(self.selectors.account.len());
        let (subjects, times) = rest.split_at(self.selectors.subject.len());
        Labels {
            account: accounts.iter().flatten().next().cloned(),
            subject: subjects.iter().flatten().next().cloned(),
            object: subjects.iter().flatten().last().filter(|_| self.selectors.is_subject_usual).cloned(),
            event_time: times.iter().flatten().find_map(|text| microseconds(text)),
            batch_arrival: payload.target.batch_arrival(),
        }
    }
}

/// From RFC 3339, or from Unix seconds or milliseconds.
fn microseconds(text: &str) -> Option<i64> {
    match text.parse::<f64>() {
        Ok(number) if !(0.0..LAST_MILLISECONDS).contains(&number) => None,
        Ok(seconds) if seconds < FIRST_MILLISECONDS => Some((seconds * 1e6).round() as i64),
        Ok(milliseconds) => Some((milliseconds * 1e3).round() as i64),
        Err(_) => text.parse().ok().map(Timestamp::as_microsecond),
    }
}

#[cfg(test)]
mod tests {
    use hookshelf_base::Headers;
    use serde_json::{Value, json};

    use super::*;
    use crate::model::Target;

    fn labels(settings: Value, headers: &[(&str, &str)], body: &str) -> Labels {
        let settings: EndpointSettings = serde_json::from_value(settings).unwrap();
        settings.check_selectors().unwrap();
        let (method, target, headers) =
            ("POST".into(), Target("/in/ID".into()), headers.iter().copied().collect::<Headers>());
        let body = body.to_owned().into();
        settings
            .selectors()
            .reader()
            .read(&Payload { method, target, remote_address: None, headers, body }, &mut 0)
    }

    #[test]
    fn the_first_selector_with_a_value_counts_and_numbers_stay_exact() {
        let settings = json!({ "account": [" Header: X-Shop", "/shop"], "subject": ["/a", "/b"] });
        let subject = |body: &str| labels(settings.clone(), &[], body).subject;
        assert_eq!(subject(r#"{"b":2,"a":820982911946154508}"#).unwrap(), "820982911946154508");
        for unusable in ["null", "true", "{}", "\"\"", &format!("\"{}\"", "x".repeat(201))] {
            assert_eq!(subject(&format!(r#"{{"a":{unusable},"b":"é"}}"#)).unwrap(), "é");
        }
        assert_eq!((subject("b=a+b").unwrap(), subject("{broken")), ("a b".into(), None));
        assert_eq!(labels(settings, &[("x-shop", "one")], r#"{"shop":"two"}"#).account.unwrap(), "one");
    }

    #[test]
    fn a_provider_has_selectors_until_the_endpoint_has_its_own() {
        let body = r#"{"account":"acct_1","created":5,"data":{"object":{"id":"in_1","customer":"cus_1"}}}"#;
        let [account, subject, object] = ["acct_1", "cus_1", "in_1"].map(|text| Some(text.into()));
        let expected = Labels { account, subject, object, event_time: Some(5_000_000), batch_arrival: None };
        assert_eq!(labels(json!({ "provider": "stripe" }), &[], body), expected);
        let own = json!({ "provider": "stripe", "account": [], "subject": "/data/object/customer" });
        assert_eq!(labels(own, &[], body), Labels { account: None, object: None, ..expected });
    }

    #[test]
    fn times_come_in_three_forms() {
        for text in ["1700000000.25", "1700000000250", "2023-11-14T23:13:20.250000001+01:00"] {
            assert_eq!(microseconds(text), Some(1_700_000_000_250_000), "{text}");
        }
        assert_eq!(["NaN", "yesterday"].map(microseconds), [None; 2]);
    }
}
