//! Calls to the receiver's API.

use std::pin::Pin;
use std::time::Duration;

use actix_rt::time::timeout;
use anyhow::{Context, anyhow, bail};
use awc::error::PayloadError;
use awc::http::Method;
use awc::http::header::HeaderMap;
use bytes::Bytes;
use futures_util::{Stream, TryStreamExt};
use hookshelf_base::Secret;
use hookshelf_core::api::{DestinationView, EndpointList, EndpointView};
use hookshelf_core::model::{DestinationUrl, EndpointId, Target, Tls};
use hookshelf_process::settings::{Egress, Proxies, admin_token_from_environment, token_from_environment};
use hookshelf_send::http::Client;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::args::{Connection, parse_server};
use super::json::without_nulls;
use super::{login, output};

const DEFAULT_SERVER: &str = "http://127.0.0.1:3000";
/// How long to wait for a response to start, and then for each further piece of it.
pub(super) const PATIENCE: Duration = Duration::from_secs(30);

pub(super) type Body = Pin<Box<dyn Stream<Item = Result<Bytes, PayloadError>>>>;

pub(super) struct Api {
    client: Client,
    pub server: DestinationUrl,
    pub token: Option<Secret>,
    /// Where the token is from.
    token_variable: &'static str,
    pub prints_json: bool,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum ClientError {
    #[error("{0}")]
    Unreachable(String),
    #[error("{message}")]
    Refused { status: u16, message: String, field: Option<String> },
}

#[derive(Deserialize)]
pub(super) struct ErrorBody {
    pub error: ErrorFields,
}

#[derive(Deserialize)]
pub(super) struct ErrorFields {
    pub message: String,
    field: Option<String>,
    resource: Option<String>,
}

impl ClientError {
    /// Whether the same call may work later.
    pub(super) fn is_transient(&self) -> bool {
        matches!(self, Self::Unreachable(_) | Self::Refused { status: 429 | 500.., .. })
    }
}

/// `path` with the fields that are not null as its query.
pub(super) fn with_query(path: &str, parameters: Value) -> String {
    let parameters = without_nulls(parameters);
    let text = |value: &Value| match value {
        Value::String(text) => text.clone(),
        Value::Array(items) => items.iter().filter_map(Value::as_str).collect::<Vec<_>>().join(","),
        other => other.to_string(),
    };
    let pairs = parameters.as_object().into_iter().flatten().map(|(name, value)| (name, text(value)));
    format!("{path}?{}", form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish())
}

/// The path of an endpoint's deliveries, or of all.
pub(super) fn deliveries_path(endpoint: Option<EndpointId>) -> String {
    endpoint.map_or("deliveries".into(), |id| format!("endpoints/{id}/deliveries"))
}

/// By id or name.
pub(super) fn destination_of<'e>(
    endpoint: &'e EndpointView,
    wanted: &str,
) -> anyhow::Result<&'e DestinationView> {
    let found = endpoint.destinations.iter().find(|it| it.id.to_string() == wanted || it.name == wanted);
    found.with_context(|| {
        format!("the endpoint has no destination {wanted}; see `hookshelf destinations list`")
    })
}

impl Api {
    pub(super) fn new(connection: &Connection) -> anyhow::Result<Self> {
        let given = connection
            .server
            .clone()
            .or_else(|| std::env::var("HOOKSHELF_URL").ok())
            .filter(|url| !url.trim().is_empty());
        let parse =
            |text: &str| parse_server(text).map_err(|problem| anyhow!("--server or HOOKSHELF_URL {problem}"));
        let (given, login) = (given.as_deref().map(parse).transpose()?, login::saved()?);
        let base = |url: &DestinationUrl| url.called(&Target(String::new())).trim_end_matches('/').to_owned();
        // The saved token goes to its own server alone.
        let login =
            login.filter(|login| given.as_ref().is_none_or(|given| base(given) == base(&login.server)));
        let (token, source) = match (token_from_environment()?, &login) {
            (Some(token), _) => (Some(token), "HOOKSHELF_TOKEN or its _FILE"),
            // An admin token in the environment is this machine's, and must not go to the server of a login.
            (None, Some(login)) => (login.token.clone(), "what `hookshelf login` saved"),
            (None, None) => (admin_token_from_environment()?, "HOOKSHELF_ADMIN_TOKEN or its _FILE"),
        };
        let server = given.or(login.map(|login| login.server)).map_or_else(|| parse(DEFAULT_SERVER), Ok)?;
        Self::at(connection, server, token, source)
    }

    pub(super) fn at(
        connection: &Connection,
        server: DestinationUrl,
        token: Option<Secret>,
        token_variable: &'static str,
    ) -> anyhow::Result<Self> {
        let proxy = connection.proxy.clone().or_else(|| std::env::var("HOOKSHELF_PROXY").ok());
        let proxies =
            proxy.filter(|proxy| !proxy.trim().is_empty()).map(|proxy| Proxies::named(&proxy)).transpose();
        let proxies =
            proxies.map_err(|problem| anyhow!("--proxy or HOOKSHELF_PROXY {problem}"))?.unwrap_or_default();

        Ok(Self {
            client: Client::new(Egress::through(proxies), Tls::default()),
            server,
            token,
            token_variable,
            prints_json: connection.json,
        })
    }

    fn unreachable(&self, cause: &str) -> ClientError {
        ClientError::Unreachable(format!(
            "no hookshelf responds at {} ({cause}). Start it, or name another with --server or HOOKSHELF_URL",
            self.server
        ))
    }

    /// Gives the headers and the body of a 2xx response. `path` follows `/api/`.
    pub(super) async fn open(
        &self,
        method: Method,
        path: &str,
        fields: Option<&Value>,
        patience: Duration,
    ) -> Result<(HeaderMap, Body), ClientError> {
        let target = format!(
            "{}/api/{path}",
            self.server.request_target(&Target(String::new())).trim_end_matches('/')
        );
        let mut request = self.client.request(method, &self.server, &target).content_type("application/json");
        if let Some(token) = &self.token {
            request = request.bearer_auth(token.expose());
        }
        let sending = request.send_body(fields.map(Value::to_string).unwrap_or_default());
        let response = timeout(patience, sending).await.map_err(|_| self.unreachable("it timed out"))?;
        let response = response.map_err(|error| self.unreachable(&Client::cause(&error)))?;
        let (status, headers, body) =
            (response.status().as_u16(), response.headers().clone(), Box::pin(response));
        if (200..300).contains(&status) {
            return Ok((headers, body));
        }
        // If the body is not hookshelf's error JSON, it is probably from a proxy whose server is down, whatever the
        // status.
        let ErrorBody { error } =
            serde_json::from_slice(&self.read(body).await?).map_err(|_| match status {
                407 => self.unreachable("the proxy wants a user name and a password in its URL"),
                _ => self.unreachable(&format!("something else responded with {status}")),
            })?;
        let server = &self.server;
        let message = match (status, error.resource.as_deref(), &self.token) {
            (401, _, None) => format!(
                "{server} needs a token; run `hookshelf login`, or set HOOKSHELF_TOKEN to yours or to its HOOKSHELF_ADMIN_TOKEN"
            ),
            (401, _, Some(_)) => format!(
                "{server} does not take the token in {}; it is another server's, or has expired or been revoked",
                self.token_variable
            ),
            (_, Some("route"), _) => {
                format!("{server} has no such route; --server must name the admin port, not the ingest one")
            }
            (_, Some(resource), _) => format!("There is no such {resource}."),
            _ => error.message,
        };
        Err(ClientError::Refused { status, message, field: error.field })
    }

    /// `None` at the end.
    pub(super) async fn next_piece(&self, body: &mut Body) -> Result<Option<Bytes>, ClientError> {
        let piece =
            timeout(PATIENCE, body.try_next()).await.map_err(|_| self.unreachable("it fell silent"))?;
        piece.map_err(|_| self.unreachable("the connection broke"))
    }

    async fn read(&self, mut body: Body) -> Result<Vec<u8>, ClientError> {
        let mut bytes = Vec::new();
        while let Some(piece) = self.next_piece(&mut body).await? {
            bytes.extend_from_slice(&piece);
        }
        Ok(bytes)
    }

    pub(super) async fn bytes(&self, path: &str) -> Result<Vec<u8>, ClientError> {
        self.read(self.open(Method::GET, path, None, PATIENCE).await?.1).await
    }

    /// A response without a body reads as `()`.
    pub(super) async fn call<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        fields: Option<&Value>,
        patience: Duration,
    ) -> Result<T, ClientError> {
        let body = self.read(self.open(method, path, fields, patience).await?.1).await?;
        serde_json::from_slice(if body.is_empty() { b"null" } else { &body }).map_err(|error| {
            self.unreachable(if error.is_data() {
                "something else does, or another release"
            } else {
                "something else does"
            })
        })
    }

    pub(super) async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T, ClientError> {
        self.call(Method::GET, path, None, PATIENCE).await
    }

    pub(super) async fn post<T: DeserializeOwned>(
        &self,
        path: &str,
        fields: &Value,
    ) -> Result<T, ClientError> {
        self.call(Method::POST, path, Some(fields), PATIENCE).await
    }

    pub(super) async fn patch<T: DeserializeOwned>(
        &self,
        path: &str,
        fields: &Value,
    ) -> Result<T, ClientError> {
        self.call(Method::PATCH, path, Some(fields), PATIENCE).await
    }

    pub(super) async fn delete(&self, path: &str) -> Result<(), ClientError> {
        self.call(Method::DELETE, path, None, PATIENCE).await
    }

    pub(super) async fn endpoints(&self) -> Result<Vec<EndpointView>, ClientError> {
        Ok(self.get::<EndpointList>("endpoints").await?.endpoints)
    }

    /// An id wins over a name.
    pub(super) async fn find_endpoint(&self, wanted: &str) -> anyhow::Result<Option<EndpointView>> {
        let (all, wanted) = (self.endpoints().await?, wanted.trim());
        if let Some(by_id) = all.iter().find(|endpoint| wanted.parse() == Ok(endpoint.id)) {
            return Ok(Some(by_id.clone()));
        }
        let mut named: Vec<&EndpointView> =
            all.iter().filter(|endpoint| endpoint.settings.name == wanted).collect();
        if named.is_empty() {
            named = all
                .iter()
                .filter(|endpoint| endpoint.settings.name.to_lowercase() == wanted.to_lowercase())
                .collect();
        }
        if named.len() > 1 {
            let ids: Vec<String> = named.iter().map(|endpoint| endpoint.id.to_string()).collect();
            bail!("several endpoints are named {wanted}; give one of their ids: {}", ids.join(", "));
        }
        Ok(named.pop().cloned())
    }

    pub(super) async fn endpoint(&self, wanted: &str) -> anyhow::Result<EndpointView> {
        self.find_endpoint(wanted).await?.with_context(|| {
            format!("no endpoint has the id or the name {wanted}; see `hookshelf endpoints list`")
        })
    }

    /// For a command that is about one endpoint or all.
    pub(super) async fn endpoint_id(&self, wanted: Option<&str>) -> anyhow::Result<Option<EndpointId>> {
        let Some(wanted) = wanted else { return Ok(None) };
        Ok(Some(self.endpoint(wanted).await?.id))
    }

    /// Prints the JSON if that was asked for, else what `for_people` makes of it.
    pub(super) fn print<T: Serialize>(
        &self,
        value: &T,
        for_people: impl FnOnce(&T) -> String,
    ) -> anyhow::Result<()> {
        Ok(if self.prints_json { output::print_json(value) } else { output::print(&for_people(value)) }?)
    }
}
