//! Calls one provider's API with an endpoint's token, within the rate limits.

use std::sync::Arc;
use std::time::Duration;

use actix_web::http::StatusCode;
use hookshelf_base::{Headers, Invalid, MASK};
use hookshelf_core::model::{Endpoint, ProviderApi, Tls};
use hookshelf_core::rules::cause::one_line;
use hookshelf_send::http::{Call, Client, Response};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::time::sleep;

use super::pace::Pace;
use super::{Adapter, Result, adapter_of, query_of, token};
use crate::error::ApiError;
use crate::state::State;

const PATIENCE: Duration = Duration::from_secs(30);
/// A page of Stripe's or Paddle's has its events' bodies.
const LARGEST_RESPONSE: usize = 32 << 20;
const MOST_TRIES: u32 = 5;
/// Of a read that got no response, or a server's error.
const MOST_READS: u32 = 3;
/// No provider allows so many webhooks, so such a list goes round in circles.
const MOST_PAGES_OF_HOOKS: usize = 100;
const LONGEST_QUOTE: usize = 300;

#[derive(Debug)]
pub(crate) struct CallError {
    /// The provider's, if it refused the call itself rather than its rate.
    pub status: Option<u16>,
    pub error: ApiError,
}

pub(crate) struct Api<'a> {
    pub name: &'static str,
    pub adapter: &'static dyn Adapter,
    pub settings: &'a ProviderApi,
    pub base: String,
    endpoint: &'a Endpoint,
    rights: &'static str,
    client: Client,
    state: &'a State,
    pace: Arc<Pace>,
    /// For a rate limit.
    longest_wait: Duration,
}

impl<E: Into<ApiError>> From<E> for CallError {
    fn from(error: E) -> Self {
        Self { status: None, error: error.into() }
    }
}

impl<'a> Api<'a> {
    pub(crate) fn new(
        state: &'a State,
        endpoint: &'a Endpoint,
        longest_wait: Duration,
    ) -> Result<Self, ApiError> {
        let made = endpoint.settings.provider.zip(endpoint.settings.api()).and_then(
            |(provider, (settings, profile))| {
                let (adapter, base) = (adapter_of(provider.id)?, settings.base_url(profile)?);
                Some(Self {
                    name: provider.name,
                    pace: state.paces.of((&base, token(settings), &settings.app_id), adapter.allowance()),
                    client: Client::new(state.settings.egress.clone(), Tls::default()),
                    rights: profile.rights,
                    adapter,
                    settings,
                    base,
                    endpoint,
                    state,
                    longest_wait,
                })
            },
        );
        Ok(made.ok_or_else(|| {
            Invalid::new("providerApi", "is not set on this endpoint; it holds the provider's API token")
        })?)
    }

    pub(super) fn target(&self) -> &str {
        self.settings.target.as_deref().unwrap_or_default()
    }

    pub(super) async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        self.parse(&self.call("GET", path, None).await?)
    }

    pub(super) async fn send_json(&self, method: &str, path: &str, fields: &Value) -> Result<Value> {
        self.parse(&self.call(method, path, Some(("application/json", fields.to_string()))).await?)
    }

    /// Gives the next page's query too, from the `Link` header.
    pub(super) async fn get_linked<T: DeserializeOwned>(
        &self,
        path: &str,
        query: &str,
    ) -> Result<(Vec<T>, Option<String>)> {
        let response = self.call("GET", &format!("{path}?{query}"), None).await?;
        let links = response.headers.text("link").unwrap_or_default();
        let next = links
            .split('<')
            .filter_map(|link| link.split_once('>'))
            .find(|(_, about)| about.contains("\"next\""));
        Ok((self.parse(&response)?, next.and_then(|(url, _)| query_of(url))))
    }

    /// All the pages of a list of webhooks. `page` gives one, with the next one's query.
    pub(super) async fn all_pages(
        &self,
        first: &str,
        page: impl AsyncFn(&str) -> Result<(Vec<Value>, Option<String>)>,
    ) -> Result<Vec<Value>> {
        let (mut all, mut query) = (Vec::new(), first.to_owned());
        for _ in 0..MOST_PAGES_OF_HOOKS {
            let (items, next) = page(&query).await?;
            all.extend(items);
            let Some(next) = next else { return Ok(all) };
            query = next;
        }
        Err(self.unexpected())
    }

    pub(super) fn parse<T: DeserializeOwned>(&self, response: &Response) -> Result<T> {
        serde_json::from_slice(&response.body).map_err(|_| self.unexpected())
    }

    /// Fails unless the response is a 2xx. `body` comes with its content type.
    pub(super) async fn call(
        &self,
        method: &str,
        path: &str,
        body: Option<(&str, String)>,
    ) -> Result<Response> {
        let mut tries = 0;
        loop {
            tries += 1;
            let waited = self.pace.wait_for_turn(method, self.longest_wait).await;
            waited.map_err(|wait| self.rate_limited(wait))?;
            let result = self.call_once(method, path, &body).await?;
            let wait = result.as_ref().ok().and_then(|response| self.pace.note(response, tries));
            let may_repeat = method == "GET" && tries < MOST_READS;
            match (result, wait) {
                (_, Some(wait)) if tries >= MOST_TRIES => return Err(self.rate_limited(wait)),
                (_, Some(_)) => {}
                (Ok(response), _) if response.is_success() => return Ok(response),
                (Ok(Response { status: 500.., .. }) | Err(_), _) if may_repeat => {
                    sleep(Duration::from_millis(500) * tries).await
                }
                (Ok(response), _) => return Err(self.refusal(&response)),
                (Err(cause), _) => {
                    return Err(self.error(&format!("{}'s API cannot be reached: {cause}.", self.name)));
                }
            }
        }
    }

    async fn call_once(
        &self,
        method: &str,
        path: &str,
        body: &Option<(&str, String)>,
    ) -> Result<Result<Response, String>> {
        let _turn = self.state.paces.calls_at_once.acquire().await;
        let mut headers = Headers::from_iter(self.adapter.headers(self.settings)?);
        body.iter().for_each(|(content_type, _)| headers.push("content-type", content_type.as_bytes()));
        let call = Call {
            method,
            url: &format!("{}{path}", self.base),
            headers,
            body: body.as_ref().map_or(String::new(), |(_, body)| body.clone()).into(),
            patience: PATIENCE,
            most_bytes: LARGEST_RESPONSE,
        };
        Ok(self.client.call(call).await)
    }

    fn refusal(&self, response: &Response) -> CallError {
        let said: Value = serde_json::from_slice(&response.body).unwrap_or_default();
        let places = [
            "/message",
            "/errors/0/message",
            "/error/message",
            "/error/detail",
            "/error/errors/0/message",
            "/error",
            "/errors",
        ];
        let quotes = Vec::from_iter(places.iter().filter_map(|place| said.pointer(place)?.as_str()));
        let advice = match response.status {
            300..=399 => "Redirects are not followed. Correct providerApi's url or target.".into(),
            401 => "The token is wrong, has expired or was revoked. Set a new one.".into(),
            403 => format!("The token needs more rights. {}", self.rights),
            404 => format!("Check providerApi's url and target, and the token's rights. {}", self.rights),
            _ => String::new(),
        };
        let message = format!(
            "{} responded with {}{}. {advice}",
            self.name,
            response.status,
            self.quoted(&quotes.join(": "))
        );
        CallError { status: Some(response.status), ..self.error(message.trim_end()) }
    }

    /// A provider's own words, which may echo a secret.
    pub(super) fn quoted(&self, text: &str) -> String {
        let secrets = self.endpoint.settings.secrets();
        let text = one_line(
            &secrets.iter().fold(text.to_owned(), |text, (_, secret)| text.replace(secret.expose(), MASK)),
        );
        let text = text[..text.floor_char_boundary(LONGEST_QUOTE)].trim_end_matches('.');
        if text.is_empty() { String::new() } else { format!(" ({text})") }
    }

    pub(crate) fn error(&self, message: &str) -> CallError {
        ApiError::new(StatusCode::BAD_GATEWAY, "provider_error", message).into()
    }

    pub(crate) fn unexpected(&self) -> CallError {
        self.error(&format!("The response is not what {}'s API gives. Check providerApi's url.", self.name))
    }

    fn rate_limited(&self, wait: Duration) -> CallError {
        let message =
            format!("{}'s rate limit is used up for the next {} seconds.", self.name, wait.as_secs() + 1);
        ApiError::new(StatusCode::TOO_MANY_REQUESTS, "rate_limited", message).into()
    }
}
