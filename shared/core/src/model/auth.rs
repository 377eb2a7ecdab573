//! How hookshelf proves to an app, or to the gateway before it, who is calling.

use hookshelf_base::{Invalid, Secret, check_header_value};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{DestinationSettings, DestinationUrl};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
#[serde(tag = "type", rename_all = "lowercase")]
pub enum Auth {
    OAuth2(OAuth2),
    Aws(Aws),
}

/// The client credentials grant.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct OAuth2 {
    pub token_url: String,
    pub client_id: String,
    #[schema(value_type = String, format = Password)]
    pub client_secret: Secret,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scope: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub audience: Option<String>,
}

/// Signature Version 4. Without keys, the forwarder's `AWS_*` variables give them.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Aws {
    pub region: String,
    /// `execute-api` for API Gateway, `lambda` for a function's URL, or `sqs` for a queue.
    pub service: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub access_key_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>, format = Password)]
    pub secret_access_key: Option<Secret>,
}

impl Auth {
    /// With its field.
    pub(super) fn secret_mut(&mut self) -> (&'static str, Option<&mut Secret>) {
        match self {
            Self::OAuth2(client) => ("auth.clientSecret", Some(&mut client.client_secret)),
            Self::Aws(aws) => ("auth.secretAccessKey", aws.secret_access_key.as_mut()),
        }
    }

    /// Drops the white space that pasting leaves.
    pub(crate) fn tidy(&mut self) {
        self.secret_mut().1.into_iter().for_each(|secret| *secret = Secret::new(secret.expose().trim()));
        let texts = match self {
            Self::OAuth2(it) => {
                [Some(&mut it.token_url), Some(&mut it.client_id), it.scope.as_mut(), it.audience.as_mut()]
            }
            Self::Aws(it) => [Some(&mut it.region), Some(&mut it.service), it.access_key_id.as_mut(), None],
        };
        texts.into_iter().flatten().for_each(|text| *text = text.trim().into());
    }

    pub fn is_for_queue(&self) -> bool {
        matches!(self, Self::Aws(aws) if aws.service == "sqs")
    }
}

fn check_texts<const N: usize>(fields: [(&str, Option<&str>); N]) -> Result<(), Invalid> {
    fields.into_iter().try_for_each(|(field, text)| match text {
        Some("") => Err(Invalid::new(field, "is empty")),
        text => check_header_value(field, text.unwrap_or_default()),
    })
}

impl OAuth2 {
    fn check(&self) -> Result<(), Invalid> {
        let invalid = |problem| Invalid::new("auth.tokenUrl", problem);
        if DestinationUrl::parse(&self.token_url).map_err(invalid)?.basic_authorization().is_some() {
            return Err(invalid("must have no credentials; give them as clientId and clientSecret".into()));
        }
        check_texts([
            ("auth.clientId", Some(&self.client_id)),
            ("auth.clientSecret", Some(self.client_secret.expose())),
            ("auth.scope", self.scope.as_deref()),
            ("auth.audience", self.audience.as_deref()),
        ])
    }
}

impl Aws {
    fn check(&self) -> Result<(), Invalid> {
        for (field, name, example) in [
            ("auth.region", &self.region, "eu-west-1"),
            ("auth.service", &self.service, "execute-api, lambda or sqs"),
        ] {
            let is_allowed = |byte: u8| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-');
            if !(1..=64).contains(&name.len()) || !name.bytes().all(is_allowed) {
                return Err(Invalid::new(field, format!("must be a name in lower case, such as {example}")));
            }
        }
        match (&self.access_key_id, &self.secret_access_key) {
            (Some(_), None) => Err(Invalid::new("auth.secretAccessKey", "is needed with an accessKeyId")),
            (None, Some(_)) => Err(Invalid::new("auth.accessKeyId", "is needed with a secretAccessKey")),
            (id, key) => check_texts([
                ("auth.accessKeyId", id.as_deref()),
                ("auth.secretAccessKey", key.as_ref().map(Secret::expose)),
            ]),
        }
    }
}

impl DestinationSettings {
    pub(super) fn check_auth(&self) -> Result<(), Invalid> {
        let Some(auth) = &self.auth else { return Ok(()) };
        let url = self.url.as_ref().ok_or_else(|| Invalid::new("auth", "a pull destination has none"))?;
        if url.basic_authorization().is_some()
            || self.headers.keys().any(|name| name.eq_ignore_ascii_case("authorization"))
        {
            return Err(Invalid::new(
                "auth",
                "sets Authorization, and so do the URL or the headers; keep one",
            ));
        }
        if auth.is_for_queue() && url.path_and_query() == "/" {
            let example = "https://sqs.eu-west-1.amazonaws.com/123456789012/webhooks";
            return Err(Invalid::new("url", format!("must be a queue's URL, such as {example}")));
        }
        match auth {
            Auth::OAuth2(client) => client.check(),
            Auth::Aws(aws) => aws.check(),
        }
    }
}
