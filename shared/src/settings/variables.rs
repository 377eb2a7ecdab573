//! Reads single variables, and remembers which were never asked for.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fmt::Display;
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::str::FromStr;

const PREFIX: &str = "HOOKSHELF_";

/// Does not quote the value, which may be a secret.
#[derive(Debug, thiserror::Error)]
#[error("{PREFIX}{name} must be {expected}")]
pub struct SettingError {
    name: &'static str,
    expected: String,
}

impl SettingError {
    pub(super) fn new(name: &'static str, expected: impl Into<String>) -> Self {
        Self { name, expected: expected.into() }
    }
}

pub(super) struct Variables(BTreeMap<String, OsString>);

impl Variables {
    pub fn new(environment: impl IntoIterator<Item = (OsString, OsString)>) -> Self {
        let ours =
            |(name, value): (OsString, OsString)| Some((name.to_str()?.strip_prefix(PREFIX)?.into(), value));
        Self(environment.into_iter().filter_map(ours).collect())
    }

    /// `None` if the variable is unset or empty. White space round a value, such as the carriage
    /// return from an environment file saved on Windows, is dropped.
    pub fn parsed<T>(
        &mut self,
        name: &'static str,
        expected: &str,
        parse: impl FnOnce(&str) -> Option<T>,
    ) -> Result<Option<T>, SettingError> {
        match self.0.remove(name).unwrap_or_default().to_str().map(str::trim) {
            Some("") => Ok(None),
            text => text.and_then(parse).map(Some).ok_or_else(|| SettingError::new(name, expected)),
        }
    }

    pub fn number<T: FromStr + PartialOrd + Display>(
        &mut self,
        name: &'static str,
        range: RangeInclusive<T>,
    ) -> Result<Option<T>, SettingError> {
        let expected = format!("a whole number from {} to {}", range.start(), range.end());
        self.parsed(name, &expected, |text| text.parse().ok().filter(|number| range.contains(number)))
    }

    pub fn path(&mut self, name: &'static str) -> Result<Option<PathBuf>, SettingError> {
        self.parsed(name, "a path in UTF-8", |text| Some(text.into()))
    }

    pub fn list<T>(
        &mut self,
        name: &'static str,
        expected: &str,
        parse: impl Fn(&str) -> Option<T>,
    ) -> Result<Option<Vec<T>>, SettingError> {
        self.parsed(name, expected, |text| {
            text.split(',').map(str::trim).filter(|item| !item.is_empty()).map(parse).collect()
        })
    }

    pub fn unread(self) -> impl Iterator<Item = String> {
        self.0.into_keys().map(|name| format!("{PREFIX}{name}"))
    }
}
