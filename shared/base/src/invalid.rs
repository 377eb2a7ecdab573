//! A user's input that cannot be used.

use std::fmt::Display;
use std::ops::RangeInclusive;

/// Names the field at fault and says how to fix it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{field}: {problem}")]
pub struct Invalid {
    pub field: String,
    pub problem: String,
}

impl Invalid {
    pub fn new(field: impl Into<String>, problem: impl Into<String>) -> Self {
        Self { field: field.into(), problem: problem.into() }
    }

    pub fn nothing_to_keep(field: &str) -> Self {
        Self::new(field, "*** keeps a hidden value, and there is none to keep; give the real one")
    }
}

/// Passes an absent value, or one within `range`.
pub fn check_range<T: PartialOrd + Display>(
    field: &str,
    value: Option<T>,
    range: RangeInclusive<T>,
) -> Result<(), Invalid> {
    match value {
        Some(value) if !range.contains(&value) => {
            Err(Invalid::new(field, format!("must be from {} to {}", range.start(), range.end())))
        }
        _ => Ok(()),
    }
}

pub fn check_header_name(field: &str, name: &str) -> Result<(), Invalid> {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"!#$%&'*+-.^_`|~".contains(&byte);
    if name.is_empty() || name.len() > 200 || !name.bytes().all(is_allowed) {
        return Err(Invalid::new(
            field,
            "must be a header's name, such as X-Token: up to 200 letters, digits and dashes",
        ));
    }
    Ok(())
}

/// The error does not quote the value, which may be a secret.
pub fn check_header_value(field: &str, value: &str) -> Result<(), Invalid> {
    if value.len() > 8192 || value.contains(|c: char| c.is_control() && c != '\t') {
        return Err(Invalid::new(field, "must be one line of at most 8192 bytes"));
    }
    Ok(())
}
