//! Every error that a client can get, in one shape.

use std::fmt::Display;

use actix_web::http::{StatusCode, header};
use actix_web::{HttpResponse, ResponseError};
use hookshelf_base::Invalid;
use hookshelf_core::config::ConfigError;
use hookshelf_store::StoreError;
use serde::Serialize;
use utoipa::ToSchema;

const TRY_AGAIN: &str = "Try again shortly.";

#[derive(Clone, Debug, Serialize, ToSchema, thiserror::Error)]
#[error("{message}")]
pub(crate) struct ApiError {
    #[serde(skip)]
    status: StatusCode,
    /// For programs; it does not change between releases.
    code: &'static str,
    /// For people: the cause and the fix.
    message: String,
    /// The request's field at fault, if it is one.
    #[serde(skip_serializing_if = "Option::is_none")]
    field: Option<String>,
    /// With `not_found`: `route`, `endpoint`, `delivery` and so on.
    #[serde(skip_serializing_if = "Option::is_none")]
    resource: Option<&'static str>,
}

#[derive(Serialize, ToSchema)]
pub(crate) struct ErrorBody {
    error: ApiError,
}

impl ApiError {
    pub(crate) fn new(status: StatusCode, code: &'static str, message: impl Into<String>) -> Self {
        Self { status, code, message: message.into(), field: None, resource: None }
    }

    pub(crate) fn not_found(what: &'static str) -> Self {
        let message = format!("There is no such {what}. Check the URL.");
        Self { resource: Some(what), ..Self::new(StatusCode::NOT_FOUND, "not_found", message) }
    }

    pub(crate) fn unauthorized(message: &str) -> Self {
        Self::new(StatusCode::UNAUTHORIZED, "unauthorized", message)
    }

    pub(crate) fn conflict(code: &'static str, message: impl Into<String>) -> Self {
        Self::new(StatusCode::CONFLICT, code, message)
    }

    pub(crate) fn body_too_large(limit: usize) -> Self {
        let message = format!("The body is over the limit of {limit} bytes.");
        Self::new(StatusCode::PAYLOAD_TOO_LARGE, "body_too_large", message)
    }

    pub(crate) fn overloaded(cause: &str) -> Self {
        Self::unavailable("overloaded", cause)
    }

    pub(crate) fn key_unavailable() -> Self {
        Self::unavailable("key_unavailable", "The key to verify it could not be fetched.")
    }

    pub(crate) fn stopping() -> Self {
        Self::unavailable("shutting_down", "The receiver is shutting down.")
    }

    pub(crate) fn unavailable(code: &'static str, cause: &str) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, code, format!("{cause} {TRY_AGAIN}"))
    }

    /// An unexpected failure. The cause is logged, and left out of the response.
    pub(crate) fn internal(cause: impl Display) -> Self {
        log::error!("a request failed: {cause}");
        Self::unavailable("internal_error", "The request failed; the receiver's log has the cause.")
    }

    /// The endpoint's stored settings cannot be read. This form is for senders and listeners, and leaves out the
    /// details.
    pub(crate) fn set_aside() -> Self {
        Self::unavailable("set_aside", "The endpoint is set aside, because its settings cannot be read.")
    }

    /// Whether the database, or the spool in its place, could not do what was asked.
    pub(crate) fn is_from_database(&self) -> bool {
        self.code.starts_with("database_")
            || self.code.starts_with("spool_")
            || matches!(self.code, "disk_full" | "internal_error")
    }

    /// Whether another request may well be stored where this one could not.
    pub(crate) fn may_be_of_one_request(&self) -> bool {
        matches!(self.code, "set_aside" | "key_unavailable" | "database_damaged" | "internal_error")
    }

    pub(crate) fn is_not_found(&self) -> bool {
        self.status == StatusCode::NOT_FOUND
    }

    /// The message without the advice to try again.
    pub(crate) fn cause(&self) -> &str {
        self.message.trim_end_matches(TRY_AGAIN).trim_end()
    }

    pub(crate) fn at(self, field: impl Into<String>) -> Self {
        Self { field: Some(field.into()), ..self }
    }
}

impl From<Invalid> for ApiError {
    fn from(invalid: Invalid) -> Self {
        Self::new(StatusCode::BAD_REQUEST, "invalid_request", invalid.to_string()).at(invalid.field)
    }
}

impl From<ConfigError> for ApiError {
    fn from(ConfigError { conflict, field, message }: ConfigError) -> Self {
        let status = if conflict.is_some() { StatusCode::CONFLICT } else { StatusCode::BAD_REQUEST };
        Self { status, code: conflict.unwrap_or("invalid_request"), message, field, resource: None }
    }
}

impl From<StoreError> for ApiError {
    fn from(error: StoreError) -> Self {
        match error {
            StoreError::Busy | StoreError::Held(_) | StoreError::Conflict => {
                Self::unavailable("database_busy", "The database is locked or overloaded.")
            }
            StoreError::Unreachable(_) => Self::unavailable(
                "database_unreachable",
                "The database cannot be reached; the receiver's log says why.",
            ),
            StoreError::Full => Self::unavailable("disk_full", "The database's disk is full."),
            StoreError::Closed | StoreError::Newer { .. } => Self::stopping(),
            StoreError::Replaced => Self::unavailable(
                "database_replaced",
                "The database's file was removed or replaced; the receiver's log says what to do.",
            ),
            StoreError::Damaged => Self::unavailable(
                "database_damaged",
                "This request needs a part of the database that is damaged.",
            ),
            StoreError::MissingKey | StoreError::WrongKey => {
                Self::conflict("wrong_encryption_key", format!("This receiver must be restarted: {error}."))
            }
            StoreError::SetAside(reason) => ConfigError::set_aside(&reason).into(),
            StoreError::Foreign | StoreError::NotEmpty | StoreError::Other(_) => Self::internal(error),
        }
    }
}

impl ResponseError for ApiError {
    fn status_code(&self) -> StatusCode {
        self.status
    }

    fn error_response(&self) -> HttpResponse {
        let mut response = HttpResponse::build(self.status);
        if self.status == StatusCode::SERVICE_UNAVAILABLE {
            response.insert_header((header::RETRY_AFTER, "5"));
        }
        if self.code == "unauthorized" {
            response.insert_header((header::WWW_AUTHENTICATE, "Bearer"));
        }
        response.json(ErrorBody { error: self.clone() })
    }
}

pub(crate) async fn unknown_route() -> Result<HttpResponse, ApiError> {
    Err(ApiError::not_found("route"))
}
