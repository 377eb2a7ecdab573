//! Splits a batch into deliveries of one item each. An item's body is the batch's with the other items left out, so
//! the app's code stays as it is.

use bytes::Bytes;
use hookshelf_base::body::{Body, Unreadable, without_bom};
use hookshelf_base::json::{self, ANY_ITEM, is_pointer, pointer_steps, scalar};
use hookshelf_base::{Invalid, Time};
use hookshelf_signature::{Batch, Event, MAX_LABEL_BYTES};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{DestinationId, EndpointSettings, Filters, Payload, Route};
use crate::outbound::OF_THE_BODY;

const MOST_ITEMS: usize = 10_000;
/// Each item repeats the headers and the envelope, so a small batch can come to a great deal.
const LARGEST_SUM: usize = 128 << 20;
const LINES: &str = "lines";

/// `true` for the provider's own batches, a JSON pointer to an array (`""` is the whole body), or `lines` for one JSON
/// value a line.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(untagged, expecting = "expected true, a JSON pointer or \"lines\"")]
pub enum Split {
    Known(bool),
    At(String),
}

/// One delivery that a batch becomes.
#[derive(Clone, Debug)]
pub struct Item {
    pub payload: Payload,
    pub event: Event,
    pub filtered_out: Vec<DestinationId>,
}

/// Why a request to an endpoint that splits goes as it came. It is stored, so no message quotes the sender.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Whole {
    #[error("it has no array where split points")]
    NoArray,
    #[error("it has no items")]
    Empty,
    #[error("a line of it is not valid JSON")]
    BrokenLine,
    #[error("it has over {MOST_ITEMS} items")]
    TooMany,
    #[error("its items would come to over {} MiB", LARGEST_SUM >> 20)]
    TooLarge,
    #[error("its sender waits for the app's response")]
    Awaited,
    #[error("its charset is not UTF-8")]
    OtherCharset,
    #[error(transparent)]
    Unreadable(#[from] Unreadable),
}

/// A batch's items, with the text that stands before and after them.
struct Cut<'t> {
    before: &'t str,
    items: Vec<&'t str>,
    after: &'t str,
}

impl Default for Split {
    fn default() -> Self {
        Self::Known(false)
    }
}

impl EndpointSettings {
    pub fn splits(&self) -> bool {
        self.split != Split::Known(false)
    }

    /// The provider's batch, if that is what is split.
    pub(super) fn known_batch(&self) -> Option<Batch> {
        self.provider?.batch().filter(|batch| self.split_array() == Some(batch.array))
    }

    /// `None` if nothing is split, or lines are.
    fn split_array(&self) -> Option<&str> {
        match &self.split {
            Split::Known(is_on) => Some(self.provider.filter(|_| *is_on)?.batch()?.array),
            Split::At(pointer) => Some(pointer.trim()).filter(|pointer| *pointer != LINES),
        }
    }

    /// What to put before a pointer into an item, for it to lead into the item's body.
    pub(super) fn item_prefix(&self) -> Option<String> {
        self.split_array().map(|array| format!("{array}/{ANY_ITEM}"))
    }

    pub(super) fn check_split(&self) -> Result<(), Invalid> {
        let is_bad = |pointer: &str| {
            !(pointer.is_empty() || is_pointer(pointer))
                || pointer_steps(pointer).any(|step| step == ANY_ITEM)
        };
        let problem = match self.split_array() {
            None if self.split == Split::Known(true) => {
                "cannot be true, since no batches are known of this sender"
            }
            Some(pointer) if is_bad(pointer) => "must lead to one array",
            _ => return Ok(()),
        };
        Err(Invalid::new(
            "split",
            format!("{problem}. Give a JSON pointer such as /events, \"\" for the whole body, or lines"),
        ))
    }

    pub(super) fn split_warning(&self) -> Option<String> {
        let verifier = self
            .verifier()
            .filter(|it| self.splits() && it.provider.signs_whole_body() && !it.can_resign())?;
        Some(format!(
            "Only {} can make its signature, so the items of a split batch go without one. Stop verifying it in the app, \
             and give the destination a secret header instead.",
            verifier.provider.name
        ))
    }

    /// `item` is its own text, and `batch` what the request as a whole says of itself.
    fn event_of_item(&self, item: &str, index: usize, batch: &Event) -> Event {
        let read = |pointer: &str| {
            // A pointer may also start at the body, as in /events/0/id.
            let within = self.split_array().and_then(|array| {
                let rest = pointer.strip_prefix(array)?;
                rest.strip_prefix("/0")
                    .or(rest.strip_prefix("/*"))
                    .filter(|rest| rest.is_empty() || rest.starts_with('/'))
            });
            let text = [Some(pointer), within]
                .into_iter()
                .flatten()
                .find_map(|pointer| scalar(pointed_at(item, pointer_steps(pointer))?));
            text.filter(|text| !text.is_empty())
        };
        let (scheme, known) = (self.scheme.as_deref(), self.known_batch().unwrap_or_default());
        let joined = |parts: Vec<String>, separator: &str| (!parts.is_empty()).then(|| parts.join(separator));
        let id = match scheme.and_then(|scheme| scheme.event_id_pointer.as_deref()) {
            Some(pointer) => read(pointer),
            None => joined(
                known.id.iter().map(|pointer| read(pointer)).collect::<Option<_>>().unwrap_or_default(),
                ":",
            ),
        };
        let kind = match scheme.and_then(|scheme| scheme.event_type_pointer.as_deref()) {
            Some(pointer) => read(pointer),
            None => joined(known.kind.iter().filter_map(|pointer| read(pointer)).collect(), "."),
        };
        let is_id_of_an_item =
            scheme.and_then(|it| it.event_id_pointer.as_deref()).zip(self.split_array()).is_some_and(
                |(pointer, array)| pointer.strip_prefix(array).is_some_and(|rest| rest.starts_with('/')),
            );
        // A batch that has an id comes again with the same items, so their positions tell them apart.
        let of_batch = batch.id.as_ref().filter(|_| !is_id_of_an_item).map(|id| format!("{id}#{index}"));
        let is_short = |text: &String| text.len() <= MAX_LABEL_BYTES;
        Event {
            id: id.or(of_batch).filter(is_short),
            kind: kind.filter(is_short).or_else(|| batch.kind.clone()),
        }
    }
}

impl Route {
    /// The items of an accepted request, if its endpoint splits. It reads and copies the whole body.
    pub fn split(
        &self,
        payload: &Payload,
        event: &Event,
        arrived_at: Time,
        filters: &Filters,
    ) -> Result<Vec<Item>, Whole> {
        let settings = &self.endpoint.settings;
        if !settings.splits() {
            return Ok(Vec::new());
        }

        let body = payload.read_body();
        body.unreadable().map_or(Ok(()), Err)?;
        // No signature covers the charset, so text that was converted from one must not be signed anew.
        if body.has_other_charset() {
            return Err(Whole::OtherCharset);
        }
        let mut steps = settings.split_array().map(pointer_steps);
        // In a form, the pointer's first step names the field that holds the JSON.
        let field = steps
            .as_mut()
            .filter(|_| body.is_form())
            .map(|steps| steps.next().ok_or(Whole::NoArray))
            .transpose()?;
        let text = match &field {
            Some(wanted) => body.fields().find(|(name, _)| name == wanted).ok_or(Whole::NoArray)?.1,
            None => str::from_utf8(without_bom(body.bytes())).map_err(|_| Unreadable::NotUtf8)?.into(),
        };
        let Cut { before, items, after } =
            steps.map_or_else(|| cut_lines(&text), |steps| cut_array(&text, steps))?;
        let encode = |json: &str| {
            if field.is_some() {
                form_urlencoded::byte_serialize(json.as_bytes()).collect()
            } else {
                json.to_owned()
            }
        };
        let (first_fields, last_fields) =
            field.as_ref().map(|field| fields_around(&body, field)).unwrap_or_default();
        let (before, after) = (first_fields + &encode(before), encode(after) + &last_fields);
        let (own, around) = (body.bytes().len(), before.len() + after.len());
        match items.len() {
            0 => return Err(Whole::Empty),
            count if count > MOST_ITEMS => return Err(Whole::TooMany),
            count
                if own + count * (around + payload.headers.byte_len() + payload.target.0.len())
                    > LARGEST_SUM =>
            {
                return Err(Whole::TooLarge);
            }
            _ => {}
        }
        let head = head_of_items(payload, &body, arrived_at);
        let item = |(index, item): (usize, &str)| {
            let mut payload =
                Payload { body: [&*before, &encode(item), &after].concat().into(), ..head.clone() };
            if payload.headers.get("content-length").is_some() {
                payload.headers.set("content-length", payload.body.len().to_string().as_bytes());
            }
            let event = settings.event_of_item(item, index, event);
            Item { filtered_out: filters.filtered_out(event.kind.as_deref(), &payload), payload, event }
        };
        Ok(items.into_iter().enumerate().map(item).collect())
    }
}

fn pointed_at(json: &str, mut steps: impl Iterator<Item = String>) -> Option<&str> {
    steps.try_fold(json.trim(), |value, step| json::child(value.as_bytes(), &step))
}

fn cut_array(text: &str, steps: impl Iterator<Item = String>) -> Result<Cut<'_>, Whole> {
    let array = pointed_at(text, steps).filter(|array| array.starts_with('[')).ok_or(Whole::NoArray)?;
    let mut items = Vec::new();
    json::each_child(array.as_bytes(), |_, item| items.extend((items.len() <= MOST_ITEMS).then_some(item)))
        .ok_or(Unreadable::BrokenJson)?;
    // `array` is a slice of `text`.
    let start = array.as_ptr().addr() - text.as_ptr().addr();
    Ok(Cut { before: &text[..=start], items, after: &text[start + array.len() - 1..] })
}

/// Each item keeps its line's ending.
fn cut_lines(text: &str) -> Result<Cut<'_>, Whole> {
    let items: Vec<&str> =
        text.split_inclusive('\n').filter(|line| !line.trim().is_empty()).take(MOST_ITEMS + 1).collect();
    let are_json = items.iter().all(|line| serde_json::from_str::<IgnoredAny>(line).is_ok());
    if are_json { Ok(Cut { before: "", items, after: "" }) } else { Err(Whole::BrokenLine) }
}

/// The batch's request without its body, or the headers that held only for those bytes. Items are not compressed.
fn head_of_items(batch: &Payload, body: &Body<'_>, arrived_at: Time) -> Payload {
    let mut head = Payload { body: Bytes::new(), ..batch.clone() };
    head.headers.retain(|name| !OF_THE_BODY.contains(&name));
    if body.is_form() {
        // It may have come as a multipart one.
        head.headers.set("content-type", b"application/x-www-form-urlencoded");
    }
    head.target.set_batch_arrival(arrived_at);
    head
}

/// A form's text up to the value of this field, and after it.
fn fields_around(form: &Body<'_>, field: &str) -> (String, String) {
    let (mut fields, new) = (form.fields(), || form_urlencoded::Serializer::new(String::new()));
    let before = new()
        .extend_pairs(fields.by_ref().take_while(|(name, _)| name != field))
        .append_pair(field, "")
        .finish();
    let after = new().extend_pairs(fields.filter(|(name, _)| name != field)).finish();
    (before, if after.is_empty() { after } else { format!("&{after}") })
}

#[cfg(test)]
mod tests;
