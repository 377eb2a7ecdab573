//! A user's input that cannot be used.

use std::fmt::Display;
use std::ops::RangeInclusive;

/// Names the field at fault and says how to mend it.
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
