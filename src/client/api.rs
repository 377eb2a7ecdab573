//! Calls to the receiver's API.

use std::pin::Pin;
use std::time::Duration;

use actix_rt::time::timeout;
use anyhow::{Context, anyhow, bail};
use awc::error::PayloadError;
use awc::http::Method;
use bytes::Bytes;
use futures_util::{Stream, TryStreamExt};
use hookshelf_forwarder::Client;
use hookshelf_shared::model::{DestinationUrl, Secret, Target};
use hookshelf_shared::settings::admin_token_from_environment;
use serde_json::Value;

use super::args::{Connection, parse_server};
use super::output::{self, text};

const DEFAULT_SERVER: &str = "http://127.0.0.1:3000";
/// For an answer to start, and for each further piece of it.
pub const PATIENCE: Duration = Duration::from_secs(30);

pub type Body = Pin<Box<dyn Stream<Item = Result<Bytes, PayloadError>>>>;

pub struct Api {
    client: Client,
    pub server: DestinationUrl,
    token: Option<Secret>,
    pub prints_json: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum ApiError {
    #[error("{0}")]
    Unreachable(String),
    #[error("{message}")]
    Refused { status: u16, message: String, field: Option<String> },
}

impl ApiError {
    /// Whether the same call may work later.
    pub fn is_passing(&self) -> bool {
        matches!(self, Self::Unreachable(_) | Self::Refused { status: 429 | 500.., .. })
    }
}

pub fn without_nulls(mut fields: Value) -> Value {
    if let Value::Object(fields) = &mut fields {
        fields.retain(|_, value| !value.is_null());
    }
    fields
}

/// `path` with the fields that are not null as its query.
pub fn with_query(path: &str, parameters: Value) -> String {
    let parameters = without_nulls(parameters);
    let pairs = parameters.as_object().into_iter().flatten().map(|(name, value)| (name, text(value)));
    format!("{path}?{}", form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish())
}

impl Api {
    pub fn new(connection: &Connection) -> anyhow::Result<Self> {
        let given = connection
            .server
            .clone()
            .or_else(|| std::env::var("HOOKSHELF_URL").ok())
            .filter(|url| !url.trim().is_empty());
        let server = parse_server(given.as_deref().unwrap_or(DEFAULT_SERVER))
            .map_err(|problem| anyhow!("--server or HOOKSHELF_URL {problem}"))?;
        Ok(Self {
            client: Client::default(),
            server,
            token: admin_token_from_environment()?,
            prints_json: connection.json,
        })
    }

    fn unreachable(&self, cause: &str) -> ApiError {
        ApiError::Unreachable(format!(
            "no hookshelf answers at {} ({cause}). Start it, or name another with --server or HOOKSHELF_URL",
            self.server
        ))
    }

    /// Gives the body of a 2xx answer. `path` follows `/api/`.
    pub async fn open(
        &self,
        method: Method,
        path: &str,
        fields: Option<&Value>,
        patience: Duration,
    ) -> Result<Body, ApiError> {
        let target = format!(
            "{}/api/{path}",
            self.server.request_target(&Target(String::new())).trim_end_matches('/')
        );
        let mut request = self.client.request(method, &self.server, &target).content_type("application/json");
        if let Some(token) = &self.token {
            request = request.bearer_auth(token.expose());
        }
        let sending = request.send_body(fields.map(Value::to_string).unwrap_or_default());
        let answer = timeout(patience, sending).await.map_err(|_| self.unreachable("it timed out"))?;
        let answer = answer.map_err(|error| self.unreachable(&Client::cause(&error)))?;
        let (status, body) = (answer.status(), Box::pin(answer));
        if status.is_success() {
            return Ok(body);
        }
        let error =
            serde_json::from_slice::<Value>(&self.read(body).await?).unwrap_or_default()["error"].clone();
        let message = match (status.as_u16(), error["message"].as_str()) {
            (401, Some(_)) => {
                format!("{} needs its admin token; set HOOKSHELF_ADMIN_TOKEN to it", self.server)
            }
            (404, Some(message)) if message.contains("route") => format!(
                "{} has no such route; --server must name the admin port, not the ingest one",
                self.server
            ),
            (_, Some(message)) => message.replace(" Check the URL.", ""),
            // A proxy answers for a server that is away, with any status.
            (_, None) => return Err(self.unreachable(&format!("something else answered {status}"))),
        };
        Err(ApiError::Refused {
            status: status.as_u16(),
            message,
            field: error["field"].as_str().map(Into::into),
        })
    }

    /// `None` at the end.
    pub async fn next_piece(&self, body: &mut Body) -> Result<Option<Bytes>, ApiError> {
        let piece =
            timeout(PATIENCE, body.try_next()).await.map_err(|_| self.unreachable("it fell silent"))?;
        piece.map_err(|_| self.unreachable("the connection broke"))
    }

    async fn read(&self, mut body: Body) -> Result<Vec<u8>, ApiError> {
        let mut bytes = Vec::new();
        while let Some(piece) = self.next_piece(&mut body).await? {
            bytes.extend_from_slice(&piece);
        }
        Ok(bytes)
    }

    pub async fn bytes(&self, path: &str) -> Result<Vec<u8>, ApiError> {
        self.read(self.open(Method::GET, path, None, PATIENCE).await?).await
    }

    pub async fn call(
        &self,
        method: Method,
        path: &str,
        fields: Option<&Value>,
        patience: Duration,
    ) -> Result<Value, ApiError> {
        match &self.read(self.open(method, path, fields, patience).await?).await?[..] {
            [] => Ok(Value::Null),
            json => serde_json::from_slice(json).map_err(|_| self.unreachable("something else does")),
        }
    }

    pub async fn get(&self, path: &str) -> Result<Value, ApiError> {
        self.call(Method::GET, path, None, PATIENCE).await
    }

    pub async fn post(&self, path: &str, fields: &Value) -> Result<Value, ApiError> {
        self.call(Method::POST, path, Some(fields), PATIENCE).await
    }

    /// An id wins over a name.
    pub async fn find_endpoint(&self, wanted: &str) -> anyhow::Result<Option<Value>> {
        let all = self.get("endpoints").await?;
        let (all, wanted) = (output::list(&all["endpoints"]), wanted.trim());
        if let Some(by_id) = all.iter().find(|endpoint| text(&endpoint["id"]).eq_ignore_ascii_case(wanted)) {
            return Ok(Some(by_id.clone()));
        }
        let mut named: Vec<&Value> = all.iter().filter(|endpoint| endpoint["name"] == wanted).collect();
        if named.is_empty() {
            named = all
                .iter()
                .filter(|endpoint| text(&endpoint["name"]).to_lowercase() == wanted.to_lowercase())
                .collect();
        }
        if named.len() > 1 {
            let ids: Vec<String> = named.iter().map(|endpoint| text(&endpoint["id"])).collect();
            bail!("several endpoints are named {wanted}; give one of their ids: {}", ids.join(", "));
        }
        Ok(named.pop().cloned())
    }

    pub async fn endpoint(&self, wanted: &str) -> anyhow::Result<Value> {
        self.find_endpoint(wanted).await?.with_context(|| {
            format!("no endpoint has the id or the name {wanted}; see `hookshelf endpoints list`")
        })
    }

    /// The path of the endpoint with this id or name.
    pub async fn endpoint_path(&self, wanted: &str) -> anyhow::Result<String> {
        Ok(format!("endpoints/{}", text(&self.endpoint(wanted).await?["id"])))
    }

    /// Prints the JSON if that was asked for, else what `for_people` makes of it.
    pub fn print(&self, json: &Value, for_people: impl FnOnce(&Value) -> String) -> anyhow::Result<()> {
        Ok(if self.prints_json { output::print_json(json) } else { output::print(&for_people(json)) }?)
    }
}
