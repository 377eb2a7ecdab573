//! An endpoint's `scheme`: a scheme of the user's own, or the settings that a provider needs.

use hookshelf_base::{Invalid, Secret};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Algorithm, Encoding, Provider};

/// Enough for a certificate.
const LONGEST_SETTING: usize = 8192;

/// `GET /api/providers` lists the fields that each provider takes.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schema(as = CustomScheme)]
pub struct SchemeSettings {
    /// The header that holds the signature or the token.
    #[schema(nullable = false)]
    pub header: Option<String>,
    /// The query parameter that holds the token.
    pub query_parameter: Option<String>,
    pub algorithm: Option<Algorithm>,
    pub encoding: Option<Encoding>,
    /// What stands before the signature, such as `sha256=`.
    pub prefix: Option<String>,
    /// What is signed: text with `{body}`, `{timestamp}`, `{url}`, `{method}` and `{header:Name}`.
    pub signed: Option<String>,
    /// Makes the header a list, in which each entry that starts with `prefix` may be the signature.
    pub separator: Option<String>,
    pub timestamp_header: Option<String>,
    /// Names the entry of that list that holds the time.
    pub timestamp_prefix: Option<String>,
    pub timestamp_unit: Option<TimestampUnit>,
    pub key: Option<KeyEncoding>,
    /// The signature covers the body before gzip, which may be up to 16 MiB.
    pub decompress: Option<bool>,
    /// The header that holds the event's id, by which duplicates are recognised.
    pub event_id_header: Option<String>,
    /// A JSON pointer to the event's id in the body, in place of `eventIdHeader`.
    pub event_id_pointer: Option<String>,
    pub event_type_header: Option<String>,
    pub event_type_pointer: Option<String>,
    pub topic_arn: Option<String>,
    pub webhook_id: Option<String>,
    pub audience: Option<String>,
    pub email: Option<String>,
    pub bundle_id: Option<String>,
    pub environment: Option<String>,
    pub app_apple_id: Option<u64>,
    pub root_certificate: Option<String>,
    pub client_id: Option<String>,
    pub public_key: Option<String>,
    /// One id, or several: in a list, or separated by commas.
    #[schema(value_type = Option<OneOrMore>, inline)]
    pub subscription_id: Option<OneOrMore>,

    #[schema(value_type = Option<String>, format = Password)]
    pub secondary_key: Option<Secret>,

    #[schema(value_type = Option<String>, format = Password)]
    pub verify_token: Option<Secret>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum TimestampUnit {
    Seconds,
    Milliseconds,
    Rfc3339,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(untagged, expecting = "expected text, or a list of texts")]
pub enum OneOrMore {
    One(String),
    More(Vec<String>),
}

impl OneOrMore {
    pub(super) fn each(&self) -> impl Iterator<Item = &str> {
        let texts = match self {
            Self::One(text) => std::slice::from_ref(text),
            Self::More(texts) => texts,
        };
        texts.iter().flat_map(|text| text.split(',')).map(str::trim).filter(|text| !text.is_empty())
    }
}

/// How the secret's text becomes the key. `base64` passes over a `whsec_` at its start.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum KeyEncoding {
    Text,
    Hex,
    Base64,
}

/// A field of `scheme` that a provider takes.
#[derive(Clone, Copy, Debug)]
pub struct Setting {
    pub name: &'static str,
    pub label: &'static str,
    /// What to enter, or where to find it.
    pub hint: &'static str,
    pub required: bool,
    pub kind: SettingKind,
    /// Empty unless it must be one of these.
    pub choices: &'static [&'static str],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum SettingKind {
    Text,
    Secret,
    Number,
    Boolean,
    Pem,
}

impl Setting {
    pub(super) const fn optional(name: &'static str, label: &'static str, hint: &'static str) -> Self {
        Self { name, label, hint, required: false, kind: SettingKind::Text, choices: &[] }
    }

    pub(super) const fn required(name: &'static str, label: &'static str, hint: &'static str) -> Self {
        Self { required: true, ..Self::optional(name, label, hint) }
    }

    pub(super) const fn of_kind(self, kind: SettingKind) -> Self {
        Self { kind, ..self }
    }

    pub(super) const fn one_of(self, choices: &'static [&'static str]) -> Self {
        Self { choices, ..self }
    }

    fn problem_with(&self, value: Option<&serde_json::Value>) -> Option<String> {
        let Some(value) = value else { return self.required.then(|| format!("is needed. {}", self.hint)) };
        let joined =
            value.as_array().map(|items| items.iter().filter_map(|item| item.as_str()).collect::<String>());
        let text = joined.as_deref().or(value.as_str())?;
        if !self.choices.is_empty() && !self.choices.iter().any(|choice| choice.eq_ignore_ascii_case(text)) {
            Some(format!("must be one of {}", self.choices.join(", ")))
        } else if text.len() > LONGEST_SETTING {
            Some(format!("must be at most {LONGEST_SETTING} bytes long"))
        } else {
            let needs_text = self.required || self.kind == SettingKind::Secret;
            (needs_text && text.trim().is_empty()).then(|| format!("must not be empty. {}", self.hint))
        }
    }
}

impl SchemeSettings {
    pub fn secrets(&mut self) -> [(&'static str, &mut Option<Secret>); 2] {
        [("scheme.secondaryKey", &mut self.secondary_key), ("scheme.verifyToken", &mut self.verify_token)]
    }

    /// A scheme that was worked out says nothing of the event's id and type, so those stay as they were.
    pub(super) fn with_event_fields_of(self, earlier: Self) -> Self {
        let Self { event_id_header, event_id_pointer, event_type_header, event_type_pointer, .. } = earlier;
        Self { event_id_header, event_id_pointer, event_type_header, event_type_pointer, ..self }
    }

    /// Whether it says nothing but where the event's id and type are, as it may for any provider or none.
    pub fn has_only_event_fields(&self) -> bool {
        self.clone().with_event_fields_of(Self::default()) == Self::default()
    }

    /// Without the white space that pasting leaves round an id.
    pub fn trim(&mut self) {
        let ids = [
            &mut self.query_parameter,
            &mut self.topic_arn,
            &mut self.webhook_id,
            &mut self.audience,
            &mut self.email,
            &mut self.bundle_id,
            &mut self.environment,
            &mut self.client_id,
            &mut self.public_key,
        ];
        ids.into_iter().flatten().for_each(|id| *id = id.trim().into());
    }
}

impl Provider {
    pub fn check_settings(&self, given: Option<&SchemeSettings>) -> Result<(), Invalid> {
        for header in
            self.scheme.signature.header_names().iter().chain(self.secret_headers).chain(&["Authorization"])
        {
            given.map_or(Ok(()), |given| given.check_labels(header))?;
        }
        let Some(given) = given else {
            let required = self.settings.iter().filter(|setting| setting.required);
            let names: Vec<&str> = required.map(|setting| setting.name).collect();
            let problem = if self.is_custom() {
                r#"is needed for this provider, as in {"header":"X-Signature"}"#.into()
            } else if !names.is_empty() {
                format!("is needed for this provider, with {}", names.join(" and "))
            } else {
                return self.check_own_settings.map_or(Ok(()), |check| check(&SchemeSettings::default()));
            };
            return Err(Invalid::new("scheme", problem));
        };
        let fields =
            hookshelf_base::exposed_json(&given.clone().with_event_fields_of(SchemeSettings::default()));
        let takes = |name: &str| self.settings.iter().any(|setting| setting.name == name);
        if self.settings.is_empty() && !given.has_only_event_fields() {
            let problem =
                format!("can only say where the event's id and type are, with the provider {}", self.id);
            return Err(Invalid::new("scheme", problem));
        }
        if let Some(name) = fields.as_object().and_then(|fields| fields.keys().find(|name| !takes(name))) {
            let names: Vec<&str> = self.settings.iter().map(|setting| setting.name).collect();
            let problem = format!("the provider {} has no {name}; it takes {}", self.id, names.join(", "));
            return Err(Invalid::new("scheme", problem));
        }
        for setting in self.settings {
            if let Some(problem) = setting.problem_with(fields.get(setting.name)) {
                return Err(Invalid::new(format!("scheme.{}", setting.name), problem));
            }
        }
        self.check_own_settings.map_or(Ok(()), |check| check(given))
    }
}
