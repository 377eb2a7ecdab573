//! Reads a request's fields, and says what is wrong with them by name.

use std::fmt::Display;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};

use crate::model::{DestinationUrl, Invalid, Secret};

pub type Object = Map<String, Value>;

pub fn from_object<T: DeserializeOwned>(object: Object) -> Result<T, Invalid> {
    serde_path_to_error::deserialize(Value::Object(object)).map_err(|error| describe_error(&error, "body"))
}

/// Names the field at fault, or else `whole`, in words for people who do not know Rust's types.
pub fn describe_error(error: &serde_path_to_error::Error<impl Display>, whole: &str) -> Invalid {
    const WHOLE_NUMBER: &str = "a whole number, not negative and not too large";
    let problem = error.inner().to_string();
    let problem = match problem.rsplit_once("expected ") {
        Some((found, "u16" | "u32" | "u64" | "usize" | "i64")) => format!("{found}expected {WHOLE_NUMBER}"),
        Some((found, "f64")) => format!("{found}expected a number"),
        Some((found, kind)) if kind.starts_with("struct ") => format!("{found}expected an object"),
        _ => problem,
    };
    let missing = problem.strip_prefix("missing field `").map(|name| name.trim_end_matches('`').to_owned());
    match (error.path().iter().next(), missing) {
        (None, Some(name)) => Invalid::new(name, "is needed"),
        (None, None) => Invalid::new(whole, problem),
        (Some(_), _) => Invalid::new(error.path().to_string(), problem),
    }
}

/// A field of a PATCH: absent keeps, `null` clears.
#[derive(Clone, Debug, Default)]
pub(super) enum Patch<T> {
    #[default]
    Keep,
    Clear,
    Set(T),
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Patch<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Option::deserialize(deserializer)?.map_or(Self::Clear, Self::Set))
    }
}

impl<T> Patch<T> {
    pub fn apply(self, value: &mut Option<T>) {
        match self {
            Self::Keep => {}
            Self::Clear => *value = None,
            Self::Set(new) => *value = Some(new),
        }
    }

    /// For a value that always exists: clearing it brings back the default.
    pub fn apply_or_default(self, value: &mut T)
    where
        T: Default,
    {
        match self {
            Self::Keep => {}
            Self::Clear => *value = T::default(),
            Self::Set(new) => *value = new,
        }
    }
}

impl Patch<Secret> {
    pub fn apply_secret(self, field: &str, value: &mut Option<Secret>) -> Result<(), Invalid> {
        match self {
            Self::Set(new) if new.is_mask() && value.is_none() => {
                return Err(Invalid::nothing_to_keep(field));
            }
            Self::Set(new) if new.is_mask() => {}
            patch => patch.apply(value),
        }
        Ok(())
    }
}

impl Patch<DestinationUrl> {
    pub fn apply_url(self, field: &str, value: &mut Option<DestinationUrl>) -> Result<(), Invalid> {
        match self {
            Self::Set(new) => *value = Some(new.entered(field, value.as_ref())?),
            patch => patch.apply(value),
        }
        Ok(())
    }
}
