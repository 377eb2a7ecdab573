//! Reads ids, queries and JSON bodies, and says what is wrong with them by field.

use std::future::{Ready, ready};
use std::str::FromStr;

use actix_web::dev::Payload;
use actix_web::http::StatusCode;
use actix_web::web::{self, Data};
use actix_web::{FromRequest, HttpMessage, HttpRequest};
use futures_util::future::LocalBoxFuture;
use hookshelf_base::Invalid;
use hookshelf_core::config::{Object, describe_error, from_object};
use hookshelf_core::model::{DeliveryId, DestinationId, EndpointId, LARGEST_BODY, TokenId};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::access::EndpointInPath;
use crate::access::policy::Permit;
use crate::body::BodyReader;
use crate::budget::Account;
use crate::db::blocking;
use crate::error::ApiError;
use crate::state::State;

/// Query parameters that must not be empty, even in a GET. For the others, a GET treats an empty value as absent.
const NEVER_EMPTY: [&str; 3] = ["search", "failure", "ids"];

pub(crate) fn empty_value(name: &str) -> Invalid {
    Invalid::new(name, "is empty; give it a value, or leave it out")
}

/// The most JSON that is read into a tree, which takes many times its size.
pub(crate) const LARGEST_JSON: usize = 1 << 20;
/// The same along with the largest body in base64.
pub(crate) const LARGEST_WITH_BODY: usize = LARGEST_BODY / 3 * 4 + LARGEST_JSON;
/// Parsing more than this would hold up the worker's other connections.
const LARGEST_PARSED_IN_PLACE: usize = 32 << 10;

/// The `{id}` in the path. One that is malformed names nothing, so it is a 404 like any other.
pub(super) struct Id<T>(pub T);

pub(super) trait ResourceId: FromStr {
    const WHAT: &'static str;

    fn unknown() -> ApiError {
        ApiError::not_found(Self::WHAT)
    }
}

impl ResourceId for EndpointId {
    const WHAT: &'static str = "endpoint";
}

impl ResourceId for DeliveryId {
    const WHAT: &'static str = "delivery";
}

impl ResourceId for DestinationId {
    const WHAT: &'static str = "destination";
}

impl ResourceId for TokenId {
    const WHAT: &'static str = "token";
}

impl<T: ResourceId> FromRequest for Id<T> {
    type Error = ApiError;
    type Future = Ready<Result<Self, ApiError>>;

    fn from_request(request: &HttpRequest, _: &mut Payload) -> Self::Future {
        let resolved = request.extensions().get::<EndpointInPath>().map(|it| it.0.to_string());
        ready(
            resolved
                .as_deref()
                .unwrap_or(request.match_info().query("id"))
                .parse()
                .map(Self)
                .map_err(|_| T::unknown()),
        )
    }
}

/// The query string. In a GET, a parameter with an empty value counts as absent. A route that changes something refuses
/// an empty value, since it may come from an unset variable in a script.
pub(super) struct Query<T>(pub T);

impl<T: DeserializeOwned> FromRequest for Query<T> {
    type Error = ApiError;
    type Future = Ready<Result<Self, ApiError>>;

    fn from_request(request: &HttpRequest, _: &mut Payload) -> Self::Future {
        let pairs = request.query_string().split('&').filter(|pair| !pair.is_empty());
        let (empty, given): (Vec<&str>, Vec<&str>) =
            pairs.partition(|pair| pair.split_once('=').is_none_or(|it| it.1.is_empty()));
        let mut names = empty.iter().map(|pair| pair.trim_end_matches('='));
        if let Some(name) = names.find(|name| !request.method().is_safe() || NEVER_EMPTY.contains(name)) {
            return ready(Err(empty_value(name).into()));
        }
        // One without `=` is still read, so that a misspelt name is refused.
        let given = [given, empty.into_iter().filter(|pair| !pair.contains('=')).collect()].concat();
        let given = given.join("&");
        let pairs = serde_urlencoded::Deserializer::new(form_urlencoded::parse(given.as_bytes()));
        ready(
            serde_path_to_error::deserialize(pairs)
                .map(Self)
                .map_err(|error| describe_error(&error, "query").into()),
        )
    }
}

/// A request's JSON object, whatever its content type. No body counts as `{}`.
pub(super) struct Json<T>(pub T);

pub(super) trait Fields: DeserializeOwned + Send + 'static {
    /// Fields that a GET returns and a request cannot set. They are ignored, so a response can be edited and sent back.
    const READ_ONLY: &'static [&'static str] = &[];
    const LARGEST: usize = LARGEST_JSON;
    const ACCOUNT: Account = Account::Admin;

    /// How many of the body's bytes are one long text, and so do not count toward [`LARGEST_JSON`].
    fn long_text_bytes(_body: &[u8]) -> usize {
        0
    }

    /// Called with the read-only fields that the request had, so that the type can warn about them.
    fn note_ignored(&mut self, _: &Object) {}
}

impl<T: Fields> FromRequest for Json<T> {
    type Error = actix_web::Error;
    type Future = LocalBoxFuture<'static, actix_web::Result<Self>>;

    fn from_request(request: &HttpRequest, payload: &mut Payload) -> Self::Future {
        let parts = <(Data<State>, web::Payload)>::from_request(request, payload);
        let request = request.clone();
        Box::pin(async move {
            let (state, payload) = parts.await?;
            let body =
                BodyReader::new(&request, payload, &state, T::ACCOUNT).read(&state, T::LARGEST).await?;
            let body = body.ok_or_else(|| ApiError::body_too_large(T::LARGEST))?;
            let is_small = body.bytes.len() <= LARGEST_PARSED_IN_PLACE;
            let permit = request.extensions().get::<Permit>().copied();
            let read = move || parse(&{ body }.bytes, permit);
            Ok(Self(if is_small { read() } else { blocking(read).await? }?))
        })
    }
}

/// For [`Fields::long_text_bytes`], where the long text is `bodyBase64`.
pub(crate) fn base64_body_bytes(body: &[u8]) -> usize {
    #[derive(Deserialize)]
    struct Text<'a> {
        #[serde(borrow, rename = "bodyBase64")]
        text: &'a RawValue,
    }
    let text = serde_json::from_slice(body).map_or("", |found: Text<'_>| found.text.get());
    if text.starts_with('"') { text.len() } else { 0 }
}

fn parse<T: Fields>(body: &[u8], permit: Option<Permit>) -> Result<T, ApiError> {
    let not_json = |problem: String| ApiError::new(StatusCode::BAD_REQUEST, "invalid_json", problem);
    let body = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body);
    if body.len() > LARGEST_JSON && body.len() - T::long_text_bytes(body) > LARGEST_JSON {
        return Err(ApiError::body_too_large(LARGEST_JSON));
    }
    let object = match serde_json::from_slice(body) {
        Ok(Value::Object(object)) => object,
        Ok(_) => return Err(not_json("The body must be a JSON object, in braces.".into())),
        Err(_) if body.trim_ascii().is_empty() => Object::new(),
        Err(error) => return Err(not_json(format!("The body is not valid JSON: {error}."))),
    };
    let (ignored, object) = object.into_iter().partition(|(name, _)| T::READ_ONLY.contains(&name.as_str()));
    permit.map_or(Ok(()), |permit| permit.check_fields(&object))?;
    let mut fields: T = from_object(object)?;
    fields.note_ignored(&ignored);
    Ok(fields)
}
