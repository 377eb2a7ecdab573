//! The client credentials grant of OAuth 2.0.

use std::time::Duration;

use data_encoding::BASE64;
use hookshelf_core::model::OAuth2;
use serde_json::Value;

use super::{Grant, LARGEST_RESPONSE, shown_code};
use crate::http::{Call, Client, Response};

/// For a token whose server does not say.
const USUAL_LIFE_SECONDS: f64 = 3600.0;
const LONGEST_LIFE_SECONDS: f64 = 30.0 * 86_400.0;

/// Where the client's id and secret go. Servers differ, and some refuse both at once.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Style {
    #[default]
    Header,
    Form,
}

/// Gives the token and how long it lasts. `style` is tried first, and is left as the one that worked.
pub(super) async fn fetch(
    client: &Client,
    settings: &OAuth2,
    style: &mut Style,
    patience: Duration,
) -> Result<(Grant, Duration), String> {
    let failed = |cause: String| {
        format!(
            "Nothing was sent, since there is no OAuth2 token: {cause}. Check the destination's auth, and the token server."
        )
    };
    let mut response = ask(client, settings, *style, patience).await.map_err(failed)?;
    if matches!(response.status, 400 | 401 | 403) {
        let other = if *style == Style::Header { Style::Form } else { Style::Header };
        if let Some(granted) = ask(client, settings, other, patience).await.ok().filter(Response::is_success)
        {
            (response, *style) = (granted, other);
        }
    }
    let fields: Value = serde_json::from_slice(&response.body).unwrap_or_default();
    let is_usable = |token: &&str| {
        response.is_success() && !token.is_empty() && token.bytes().all(|byte| byte.is_ascii_graphic())
    };
    let Some(token) = fields["access_token"].as_str().filter(is_usable) else {
        let code = shown_code(fields["error"].as_str());
        return Err(failed(format!(
            "its server responded with {}{code}, and no access_token",
            response.status
        )));
    };
    // Some servers give the number as text.
    let seconds =
        fields["expires_in"].to_string().trim_matches('"').parse().ok().filter(|seconds| *seconds > 0.0);
    let life = Duration::from_secs_f64(seconds.unwrap_or(USUAL_LIFE_SECONDS).min(LONGEST_LIFE_SECONDS));
    Ok((Grant::Bearer(token.into()), life))
}

async fn ask(
    client: &Client,
    settings: &OAuth2,
    style: Style,
    patience: Duration,
) -> Result<Response, String> {
    let OAuth2 { token_url, client_id, client_secret, scope, audience } = settings;
    let mut form = vec![("grant_type", "client_credentials")];
    form.extend(scope.as_deref().map(|scope| ("scope", scope)));
    form.extend(audience.as_deref().map(|audience| ("audience", audience)));
    if style == Style::Form {
        form.extend([("client_id", client_id.as_str()), ("client_secret", client_secret.expose())]);
    }
    let mut call = Call::form(token_url, &form, patience, LARGEST_RESPONSE);
    call.headers.push("accept", b"application/json");
    if style == Style::Header {
        let [id, secret] = [client_id, client_secret.expose()]
            .map(|text| String::from_iter(form_urlencoded::byte_serialize(text.as_bytes())));
        call.headers.push(
            "authorization",
            format!("Basic {}", BASE64.encode(format!("{id}:{secret}").as_bytes())).as_bytes(),
        );
    }
    client.call(call).await
}
