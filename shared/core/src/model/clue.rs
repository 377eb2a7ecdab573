//! What the payloads of a failure group have in common, and accepted ones do not.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use super::DeliveryId;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum ClueKind {
    Missing,
    Null,
    Type,
    Present,
    Value,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Clue {
    /// A JSON pointer, in which `*` stands for an array's index.
    pub selector: String,
    pub kind: ClueKind,
    /// For `value`, that value. For `type`: `string`, `number`, `decimal`, `boolean`, `array` or `object`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Value, required = false)]
    pub value: Option<Value>,
    /// Of how many failed payloads this is true, and how many were compared.
    pub failed: usize,
    pub failed_of: usize,
    /// The same for accepted payloads.
    pub accepted: usize,
    pub accepted_of: usize,
    /// A failed delivery that shows it, and an accepted one that does not.
    pub failed_id: DeliveryId,
    pub accepted_id: DeliveryId,
    /// All this as a sentence.
    pub text: String,
}

impl Clue {
    pub(crate) fn with_text(self) -> Self {
        let Self { failed, failed_of, accepted, accepted_of, .. } = self;
        let (place, value) =
            (Some(&*self.selector).filter(|it| !it.is_empty()), self.value.clone().unwrap_or_default());
        let state = match (self.kind, value.as_str()) {
            (ClueKind::Missing, _) => "missing".into(),
            (ClueKind::Present, _) => "present".into(),
            (ClueKind::Type, Some(name @ ("array" | "object"))) => format!("an {name}"),
            (ClueKind::Type, Some(name)) => format!("a {name}"),
            _ => value.to_string(),
        };
        let failed = if failed == failed_of { "all".into() } else { format!("{failed} of the") };
        let accepted = if accepted == 0 { "none".into() } else { accepted.to_string() };
        let place = place.unwrap_or("The body");
        let text = format!(
            "{place} is {state} in {failed} {failed_of} that failed, and in {accepted} of {accepted_of} that were accepted."
        );
        Self { text, ..self }
    }
}
