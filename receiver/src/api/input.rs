//! Reads ids, queries and JSON bodies, and says what is wrong with them by field.

use std::fmt::Display;
use std::future::{Ready, ready};
use std::str::FromStr;

use actix_web::dev::Payload;
use actix_web::http::StatusCode;
use actix_web::web::{self, Data};
use actix_web::{FromRequest, HttpRequest};
use futures_util::future::LocalBoxFuture;
use hookshelf_shared::model::{DeliveryId, DestinationId, DestinationUrl, EndpointId, Invalid, Secret};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};

use crate::body::BodyReader;
use crate::error::ApiError;
use crate::state::State;

/// The `{id}` in the path. One that is malformed names nothing, so it is a 404 like any other.
pub struct Id<T>(pub T);

pub trait Identifies: FromStr {
    const WHAT: &'static str;

    fn unknown() -> ApiError {
        ApiError::not_found(Self::WHAT)
    }
}

impl Identifies for EndpointId {
    const WHAT: &'static str = "endpoint";
}

impl Identifies for DeliveryId {
    const WHAT: &'static str = "delivery";
}

impl Identifies for DestinationId {
    const WHAT: &'static str = "destination";
}

impl<T: Identifies> FromRequest for Id<T> {
    type Error = ApiError;
    type Future = Ready<Result<Self, ApiError>>;

    fn from_request(request: &HttpRequest, _: &mut Payload) -> Self::Future {
        ready(request.match_info().query("id").parse().map(Self).map_err(|_| T::unknown()))
    }
}

/// The query. A parameter with an empty value counts as absent.
pub struct Query<T>(pub T);

impl<T: DeserializeOwned> FromRequest for Query<T> {
    type Error = ApiError;
    type Future = Ready<Result<Self, ApiError>>;

    fn from_request(request: &HttpRequest, _: &mut Payload) -> Self::Future {
        let given: Vec<&str> = request
            .query_string()
            .split('&')
            .filter(|pair| pair.find('=') != pair.len().checked_sub(1))
            .collect();
        let given = given.join("&");
        let pairs = serde_urlencoded::Deserializer::new(form_urlencoded::parse(given.as_bytes()));
        ready(serde_path_to_error::deserialize(pairs).map(Self).map_err(|error| invalid(&error, "query")))
    }
}

/// A request's JSON object, whatever its content type. No body counts as `{}`.
pub struct Json<T>(pub T);

pub trait Fields: DeserializeOwned + 'static {
    /// What a GET gives and a request cannot set.
    const READ_ONLY: &'static [&'static str] = &[];
    const LARGEST: usize = 1 << 20;

    /// Is shown the read-only fields that the request had.
    fn note_ignored(&mut self, _: &Map<String, Value>) {}
}

impl<T: Fields> FromRequest for Json<T> {
    type Error = actix_web::Error;
    type Future = LocalBoxFuture<'static, actix_web::Result<Self>>;

    fn from_request(request: &HttpRequest, payload: &mut Payload) -> Self::Future {
        let parts = <(Data<State>, web::Payload)>::from_request(request, payload);
        let request = request.clone();
        Box::pin(async move {
            let (state, payload) = parts.await?;
            let body = BodyReader::new(&request, payload).read(&state, T::LARGEST).await?;
            Ok(Self(parse(&body.ok_or_else(|| ApiError::body_too_large(T::LARGEST))?.bytes)?))
        })
    }
}

fn parse<T: Fields>(body: &[u8]) -> Result<T, ApiError> {
    let not_json = |problem: String| ApiError::new(StatusCode::BAD_REQUEST, "invalid_json", problem);
    let body = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body);
    let object = match serde_json::from_slice(body) {
        Ok(Value::Object(object)) => object,
        Ok(_) => return Err(not_json("The body must be a JSON object, in braces.".into())),
        Err(_) if body.trim_ascii().is_empty() => Map::new(),
        Err(error) => return Err(not_json(format!("The body is not valid JSON: {error}."))),
    };
    let (ignored, object) = object.into_iter().partition(|(name, _)| T::READ_ONLY.contains(&name.as_str()));
    let mut fields: T = from_object(object)?;
    fields.note_ignored(&ignored);
    Ok(fields)
}

pub fn from_object<T: DeserializeOwned>(object: Map<String, Value>) -> Result<T, ApiError> {
    serde_path_to_error::deserialize(Value::Object(object)).map_err(|error| invalid(&error, "body"))
}

fn invalid(error: &serde_path_to_error::Error<impl Display>, whole: &str) -> ApiError {
    const WHOLE_NUMBER: &str = "a whole number, not negative and not too large";
    let problem = error.inner().to_string();
    let problem = match problem.rsplit_once("expected ") {
        Some((found, "u16" | "u32" | "u64" | "usize" | "i64")) => format!("{found}expected {WHOLE_NUMBER}"),
        Some((found, "f64")) => format!("{found}expected a number"),
        Some((found, kind)) if kind.starts_with("struct ") => format!("{found}expected an object"),
        _ => problem,
    };
    let missing = problem.strip_prefix("missing field `").map(|name| name.trim_end_matches('`').to_owned());
    match (error.path().iter().next(), missing) {
        (None, Some(name)) => Invalid::new(name, "is needed").into(),
        (None, None) => Invalid::new(whole, problem).into(),
        (Some(_), _) => Invalid::new(error.path().to_string(), problem).into(),
    }
}

/// A field of a PATCH: absent keeps, `null` clears.
#[derive(Clone, Debug, Default)]
pub enum Patch<T> {
    #[default]
    Keep,
    Clear,
    Set(T),
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Patch<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Option::deserialize(deserializer)?.map_or(Self::Clear, Self::Set))
    }
}

impl<T> Patch<T> {
    pub fn apply(self, value: &mut Option<T>) {
        match self {
            Self::Keep => {}
            Self::Clear => *value = None,
            Self::Set(new) => *value = Some(new),
        }
    }

    /// For a value that always exists: clearing it brings back the default.
    pub fn apply_or_default(self, value: &mut T)
    where
        T: Default,
    {
        match self {
            Self::Keep => {}
            Self::Clear => *value = T::default(),
            Self::Set(new) => *value = new,
        }
    }
}

impl Patch<Secret> {
    pub fn apply_secret(self, field: &str, value: &mut Option<Secret>) -> Result<(), Invalid> {
        match self {
            Self::Set(new) if new.is_mask() && value.is_none() => return Err(nothing_to_keep(field)),
            Self::Set(new) if new.is_mask() => {}
            patch => patch.apply(value),
        }
        Ok(())
    }
}

impl Patch<DestinationUrl> {
    pub fn apply_url(self, field: &str, value: &mut Option<DestinationUrl>) -> Result<(), Invalid> {
        match self {
            Self::Set(new) => {
                *value = Some(new.unmasked(value.as_ref()).ok_or_else(|| nothing_to_keep(field))?)
            }
            patch => patch.apply(value),
        }
        Ok(())
    }
}

pub fn nothing_to_keep(field: &str) -> Invalid {
    Invalid::new(field, "*** keeps a hidden value, and there is none to keep; give the real one")
}
