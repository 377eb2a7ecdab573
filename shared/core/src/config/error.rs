//! Why a change of configuration was refused.

use hookshelf_base::Invalid;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct ConfigError {
    /// A code for programs, if the change is valid in itself and clashes with what exists.
    pub conflict: Option<&'static str>,
    pub field: Option<String>,
    pub message: String,
}

impl ConfigError {
    pub(super) fn conflict(code: &'static str, field: Option<&str>, message: String) -> Self {
        Self { conflict: Some(code), field: field.map(Into::into), message }
    }

    pub fn id_taken() -> Self {
        let message = "id: another endpoint has it; leave it out to get a new one";
        Self::conflict("id_taken", Some("id"), message.into())
    }

    /// Refuses a change to stored settings that this release cannot read, since saving would lose what it did not
    /// understand. `reason` is the endpoint's or the destination's `set_aside`.
    pub fn set_aside(reason: &str) -> Self {
        Self::conflict("set_aside", None, reason.into())
    }

    /// Prefixes the field and the message with the path of the enclosing object, such as `endpoints[2]`.
    pub fn within(self, path: &str) -> Self {
        match &self.field {
            Some(field) => Self {
                message: format!("{path}.{}", self.message),
                field: Some(format!("{path}.{field}")),
                ..self
            },
            None => Self { message: format!("{path}: {}", self.message), field: Some(path.into()), ..self },
        }
    }

    /// For a field that the request gave under another name.
    pub(super) fn renaming(self, from: &str, to: &str) -> Self {
        if self.field.as_deref() != Some(from) {
            return self;
        }
        Self { message: self.message.replacen(from, to, 1), field: Some(to.into()), ..self }
    }
}

impl From<Invalid> for ConfigError {
    fn from(invalid: Invalid) -> Self {
        Self { conflict: None, message: invalid.to_string(), field: Some(invalid.field) }
    }
}
