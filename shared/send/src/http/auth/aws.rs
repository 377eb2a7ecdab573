//! Finds AWS credentials, and signs with Signature Version 4.

use std::time::{Duration, SystemTime};

use aws_credential_types::Credentials;
use aws_sigv4::http_request::{self, SignableBody, SignableRequest, SigningSettings};
use aws_sigv4::sign::v4;
use hookshelf_core::model::Aws;
use hookshelf_core::outbound::Outbound;

use super::{Grant, LARGEST_RESPONSE, shown_code};
use crate::http::{Call, Client};

/// The shortest that STS gives, so that every role allows it.
const SESSION_LIFE: Duration = Duration::from_secs(900);
/// A sender's own would be taken for part of hookshelf's signature.
const OF_THE_SIGNATURE: [&str; 4] =
    ["authorization", "x-amz-date", "x-amz-security-token", "x-amz-content-sha256"];

fn variable(name: &str) -> Option<String> {
    Some(std::env::var(name).ok()?.trim().to_owned()).filter(|value| !value.is_empty())
}

/// The destination's own keys, or else those in the environment, or else a role's for the web identity there.
pub(super) async fn credentials(
    client: &Client,
    settings: &Aws,
    patience: Duration,
) -> Result<(Grant, Duration), String> {
    let own = || {
        Some((
            settings.access_key_id.clone()?,
            settings.secret_access_key.as_ref()?.expose().to_owned(),
            None,
        ))
    };
    let given = || {
        Some((
            variable("AWS_ACCESS_KEY_ID")?,
            variable("AWS_SECRET_ACCESS_KEY")?,
            variable("AWS_SESSION_TOKEN"),
        ))
    };
    let (id, key, token) = match own().or_else(given) {
        Some(keys) => keys,
        None => assume_role(client, &settings.region, patience)
            .await
            .map_err(|cause| format!("Nothing was sent, since there are no AWS credentials: {cause}."))?,
    };
    Ok((Grant::Aws(Credentials::new(id, key, token, None, "hookshelf")), SESSION_LIFE))
}

async fn assume_role(
    client: &Client,
    region: &str,
    patience: Duration,
) -> Result<(String, String, Option<String>), String> {
    let (file, role) = variable("AWS_WEB_IDENTITY_TOKEN_FILE").zip(variable("AWS_ROLE_ARN")).ok_or(
        "give auth its keys, or set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY for the forwarder, or \
         AWS_WEB_IDENTITY_TOKEN_FILE and AWS_ROLE_ARN",
    )?;
    // It is read each time, since the platform replaces it.
    let identity = std::fs::read_to_string(file)
        .map_err(|error| format!("AWS_WEB_IDENTITY_TOKEN_FILE cannot be read ({error})"))?;
    let url =
        variable("AWS_ENDPOINT_URL_STS").or_else(|| variable("AWS_ENDPOINT_URL")).unwrap_or_else(|| {
            format!(
                "https://sts.{region}.amazonaws.com{}",
                if region.starts_with("cn-") { ".cn" } else { "" }
            )
        });
    let form = [
        ("Action", "AssumeRoleWithWebIdentity"),
        ("Version", "2011-06-15"),
        ("RoleArn", &role),
        ("RoleSessionName", &variable("AWS_ROLE_SESSION_NAME").unwrap_or("hookshelf".into())),
        ("DurationSeconds", &SESSION_LIFE.as_secs().to_string()),
        ("WebIdentityToken", identity.trim()),
    ];
    let response = client
        .call(Call::form(&url, &form, patience, LARGEST_RESPONSE))
        .await
        .map_err(|cause| format!("STS cannot be reached ({cause})"))?;
    let xml = String::from_utf8_lossy(&response.body);
    // None of these values has a character that XML escapes.
    let element = |name: &str| Some(xml.split_once(&format!("<{name}>"))?.1.split_once('<')?.0.trim());
    let keys = || {
        Some((
            element("AccessKeyId")?.into(),
            element("SecretAccessKey")?.into(),
            Some(element("SessionToken")?.into()),
        ))
    };
    keys().ok_or_else(|| format!("STS responded with {}{}", response.status, shown_code(element("Code"))))
}

pub(super) fn sign(
    request: &mut Outbound,
    host: Option<&str>,
    settings: &Aws,
    credentials: &Credentials,
) -> Result<(), String> {
    request.headers.retain(|name| !OF_THE_SIGNATURE.contains(&name));
    // A proxy on the way may change any other header.
    let covered =
        request.headers.iter().filter(|(name, _)| *name == "content-type" || name.starts_with("x-amz-"));
    let covered = covered.filter_map(|(name, value)| Some((name, str::from_utf8(value).ok()?)));
    let identity = credentials.clone().into();
    let parameters = v4::SigningParams::builder()
        .identity(&identity)
        .region(&settings.region)
        .name(&settings.service)
        .time(SystemTime::now())
        .settings(SigningSettings::default())
        .build()
        .map_err(|error| error.to_string())?;
    let (signature, _) = SignableRequest::new(
        &request.method,
        request.url.called(&request.target),
        covered.chain([("host", host.unwrap_or(request.url.host()))]),
        SignableBody::Bytes(&request.body),
    )
    .and_then(|signable| http_request::sign(signable, &parameters.into()))
    .map_err(|error| error.to_string())?
    .into_parts();
    signature.headers().for_each(|(name, value)| request.headers.push(name, value.as_bytes()));
    Ok(())
}
