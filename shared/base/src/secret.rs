//! Text that must reach no log and no reply.

use std::cell::Cell;
use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use serde_json::Value;

use super::Invalid;

/// What is shown in place of a secret. Sent back, it means "keep the present value".
pub const MASK: &str = "***";

thread_local!(static IS_EXPOSING: Cell<bool> = const { Cell::new(false) });

/// A secret. It has no `Display`, and serializes as [`MASK`], so it cannot be shown by accident.
#[derive(Clone, PartialEq, Eq, Hash, utoipa::ToSchema)]
#[schema(value_type = String, format = Password, description = "Never returned. `***` keeps the present value.")]
pub struct Secret(String);

/// The one way to serialize secrets and hidden fields as they are. Never put the result in a reply.
pub fn exposed_json(value: &impl Serialize) -> Value {
    struct Exposure;
    impl Drop for Exposure {
        fn drop(&mut self) {
            IS_EXPOSING.set(false);
        }
    }
    IS_EXPOSING.set(true);
    let _until_the_end = Exposure;
    serde_json::json!(value)
}

/// For `skip_serializing_if` on a field that only [`exposed_json`] gives.
pub fn is_hidden<T>(_: &T) -> bool {
    !IS_EXPOSING.get()
}

/// Gives each new secret that is the mask its present value. Both come with the names of their fields.
pub fn keep_masked(new: Vec<(String, &mut Secret)>, present: &[(String, Secret)]) -> Result<(), Invalid> {
    for (field, secret) in new.into_iter().filter(|(_, secret)| secret.is_mask()) {
        let kept = present.iter().find(|(name, _)| name.eq_ignore_ascii_case(&field));
        *secret = kept.ok_or_else(|| Invalid::nothing_to_keep(&field))?.1.clone();
    }
    Ok(())
}

impl Secret {
    pub fn new(text: impl Into<String>) -> Self {
        Self(text.into())
    }

    pub fn expose(&self) -> &str {
        &self.0
    }

    pub fn is_mask(&self) -> bool {
        self.0 == MASK
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(MASK)
    }
}

impl Serialize for Secret {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(if is_hidden(self) { MASK } else { &self.0 })
    }
}

impl<'de> Deserialize<'de> for Secret {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        // serde's own message would quote the value.
        String::deserialize(deserializer).map(Self).map_err(|_| de::Error::custom("expected text in quotes"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_masked_except_while_it_is_exposed() {
        let secret = Secret::new("made-up");
        assert_eq!(
            [serde_json::json!(secret), exposed_json(&secret), serde_json::json!(secret)],
            [MASK, "made-up", MASK]
        );
    }
}
