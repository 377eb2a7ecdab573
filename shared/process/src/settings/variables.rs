//! Reads single variables, and remembers which were never asked for.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fmt::Display;
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::str::FromStr;

use hookshelf_base::Secret;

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

pub fn is_quoted(text: &str) -> bool {
    ['"', '\''].into_iter().any(|quote| text.strip_prefix(quote).is_some_and(|rest| rest.ends_with(quote)))
}

/// Refuses a file that holds more than a secret. The error says what, and quotes nothing.
pub fn check_secret_file(text: &str) -> Result<(), &'static str> {
    let is_variable = |name: &str| {
        let is_capitals =
            name.starts_with(|c: char| c.is_ascii_uppercase()) && name == name.to_ascii_uppercase();
        let names_secret =
            ["secret", "token", "_key"].iter().any(|word| name.to_ascii_lowercase().ends_with(word));
        (is_capitals || names_secret) && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
    };
    // Base64 may end in `=`, and has nothing after that.
    let assignment = text.split_once(": ").or(text.trim_start_matches("export ").split_once('='));
    if text.starts_with("-----BEGIN ") {
        Ok(())
    } else if text.starts_with("# ")
        || text.contains(" #")
        || text.contains("\n#")
        || (text.starts_with('#') && text.contains('\n'))
    {
        Err("has a comment")
    } else if assignment
        .is_some_and(|(name, value)| is_variable(name.trim_end()) && !value.trim_matches('=').is_empty())
    {
        Err("starts with NAME= or NAME:, as a line of a settings file does")
    } else if text.contains('\n') {
        Err("has several lines")
    } else if text != text.trim() {
        Err("has white space at its start or end")
    } else if is_quoted(text) {
        Err("is in quotes")
    } else {
        Ok(())
    }
}

pub(super) struct Variables(BTreeMap<String, OsString>);

impl Variables {
    pub(super) fn new(environment: impl IntoIterator<Item = (OsString, OsString)>) -> Self {
        let ours =
            |(name, value): (OsString, OsString)| Some((name.to_str()?.strip_prefix(PREFIX)?.into(), value));
        Self(environment.into_iter().filter_map(ours).collect())
    }

    /// `None` if the variable is unset or empty. White space round a value, such as the carriage
    /// return from an environment file saved on Windows, is dropped.
    pub(super) fn parsed<T>(
        &mut self,
        name: &'static str,
        expected: &str,
        parse: impl FnOnce(&str) -> Option<T>,
    ) -> Result<Option<T>, SettingError> {
        match self.0.remove(name).unwrap_or_default().to_str().map(str::trim) {
            Some("") => Ok(None),
            Some(text) if is_quoted(text) => Err(SettingError::new(
                name,
                "given without quotes. Its value starts and ends with one, as `docker run --env-file` leaves it",
            )),
            text => text.and_then(parse).map(Some).ok_or_else(|| SettingError::new(name, expected)),
        }
    }

    pub(super) fn number<T: FromStr + PartialOrd + Display>(
        &mut self,
        name: &'static str,
        range: RangeInclusive<T>,
    ) -> Result<Option<T>, SettingError> {
        let expected = format!("a whole number from {} to {}", range.start(), range.end());
        self.parsed(name, &expected, |text| text.parse().ok().filter(|number| range.contains(number)))
    }

    pub(super) fn path(&mut self, name: &'static str) -> Result<Option<PathBuf>, SettingError> {
        self.parsed(name, "a path in UTF-8", |text| Some(text.into()))
    }

    pub(super) fn list<T>(
        &mut self,
        name: &'static str,
        expected: &str,
        parse: impl Fn(&str) -> Option<T>,
    ) -> Result<Option<Vec<T>>, SettingError> {
        self.parsed(name, expected, |text| {
            text.split(',').map(str::trim).filter(|item| !item.is_empty()).map(parse).collect()
        })
    }

    /// From the first variable, or from the file that the second names.
    pub(super) fn secret(
        &mut self,
        [name, file_name]: [&'static str; 2],
        expected: &str,
        is_valid: impl Fn(&str) -> bool,
    ) -> Result<Option<Secret>, SettingError> {
        let parse = |text: &str| is_valid(text).then(|| Secret::new(text));
        let given = self.parsed(name, expected, parse)?;
        let Some(path) = self.path(file_name)? else { return Ok(given) };
        let refuse = |expected: String| SettingError::new(file_name, expected);
        if given.is_some() {
            return Err(refuse(format!("unset while {PREFIX}{name} is set")));
        }
        let text = std::fs::read_to_string(path)
            .map_err(|error| refuse(format!("a readable text file ({error})")))?;
        let text = text.trim_start_matches('\u{feff}').trim();
        check_secret_file(text)
            .map_err(|problem| refuse(format!("a file that holds the value alone, but it {problem}")))?;
        parse(text).map(Some).ok_or_else(|| refuse(format!("a file that holds {expected}")))
    }

    /// Kubernetes describes each Service in variables named after it, such as `HOOKSHELF_PORT=tcp://10.0.0.1:3000`
    /// for one named hookshelf. Gives a warning if there were any.
    pub(crate) fn remove_service_links(&mut self) -> Option<String> {
        let is_address =
            |value: &str| ["tcp://", "udp://", "sctp://"].iter().any(|scheme| value.starts_with(scheme));
        let is_link =
            |name: &str, value: &OsString| name.contains("PORT") && value.to_str().is_some_and(is_address);
        let services: Vec<String> = (self.0.iter().filter(|(name, value)| is_link(name, value)))
            .filter_map(|(name, _)| Some(name[..name.rfind("PORT")?].to_owned()))
            .collect();
        let describes_service = |name: &str| {
            let mut rests = services.iter().filter_map(|service| name.strip_prefix(service));
            rests.any(|rest| rest.starts_with("PORT_") || rest.starts_with("SERVICE_"))
        };
        let before = self.0.len();
        self.0.retain(|name, value| !is_link(name, value) && !describes_service(name));
        (self.0.len() < before).then(|| {
            format!(
                "ignoring {} {PREFIX}* variables that Kubernetes set to describe a Service; \
                 `enableServiceLinks: false` turns them off",
                before - self.0.len()
            )
        })
    }

    pub(super) fn unread(self) -> impl Iterator<Item = String> {
        self.0.into_keys().map(|name| format!("{PREFIX}{name}"))
    }
}
