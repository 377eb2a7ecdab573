//! PostgreSQL's errors as the store's. A message's detail quotes row values, so it is never passed on.

use std::error::Error;

use rustls::CertificateError::{BadEncoding, NotValidForNameContext};
use tokio_postgres::error::{DbError, SqlState};

use crate::StoreError;

impl From<tokio_postgres::Error> for StoreError {
    fn from(error: tokio_postgres::Error) -> Self {
        if let Some(reported) = error.as_db_error() {
            return from_server(reported);
        }
        let cause = error.source();
        if error.is_closed() || cause.is_some_and(|cause| cause.is::<std::io::Error>()) {
            return Self::Unreachable(described(&error));
        }
        Self::Other(described(&error))
    }
}

fn described(error: &tokio_postgres::Error) -> String {
    error.source().map_or_else(|| error.to_string(), |cause| format!("{error}: {cause}"))
}

fn from_server(error: &DbError) -> StoreError {
    let (code, message) = (error.code().code(), error.message());
    match *error.code() {
        SqlState::T_R_DEADLOCK_DETECTED | SqlState::T_R_SERIALIZATION_FAILURE => StoreError::Conflict,
        SqlState::LOCK_NOT_AVAILABLE | SqlState::QUERY_CANCELED => StoreError::Busy,
        SqlState::DISK_FULL => StoreError::Full,
        SqlState::DATA_CORRUPTED | SqlState::INDEX_CORRUPTED => StoreError::Damaged,
        SqlState::READ_ONLY_SQL_TRANSACTION
        | SqlState::IDLE_IN_TRANSACTION_SESSION_TIMEOUT
        | SqlState::TOO_MANY_CONNECTIONS => StoreError::Unreachable(message.into()),
        // A lost connection, or a server that is starting or stopping.
        _ if code.starts_with("08") || code.starts_with("57") => StoreError::Unreachable(message.into()),
        // These quote the value in the message itself, and a trigger's own message may.
        _ if code.starts_with("22") || code.starts_with("P0") => {
            StoreError::Other(format!("PostgreSQL rejected a value (SQLSTATE {code})"))
        }
        _ => StoreError::Other(format!("PostgreSQL says: {message} (SQLSTATE {code})")),
    }
}

/// Converts an error from connecting. A server that may yet come up gives `Unreachable`, and a wrong setting gives
/// advice on how to fix it.
pub(crate) fn from_connecting(error: tokio_postgres::Error) -> StoreError {
    let io_error = error.source().and_then(|cause| cause.downcast_ref::<std::io::Error>());
    let advice = match (error.code(), io_error.and_then(|io| io.get_ref()?.downcast_ref::<rustls::Error>())) {
        (Some(&SqlState::INVALID_PASSWORD), _) => "Check the user and the password in the URL",
        (Some(&SqlState::INVALID_AUTHORIZATION_SPECIFICATION), _) => {
            "Check the user and sslmode in the URL, and the server's pg_hba.conf"
        }
        (Some(&SqlState::INVALID_CATALOG_NAME), _) => "Create the database, or correct its name in the URL",
        (Some(&SqlState::PROTOCOL_VIOLATION), _) if is_refusal_by_pooler(&error) => {
            "Check the user, the password and the database in the URL. A pooler takes no `options`"
        }
        (_, Some(rustls::Error::InvalidCertificate(BadEncoding))) => {
            "The server's certificate is malformed, or is of X.509 version 1 and so has no subjectAltName. Make one with \
             a subjectAltName, or use sslmode=require without sslrootcert"
        }
        (_, Some(rustls::Error::InvalidCertificate(NotValidForNameContext { presented, .. })))
            if presented.is_empty() =>
        {
            "The server's certificate has no subjectAltName, only a common name. Make one with a subjectAltName, or use \
             sslmode=verify-ca"
        }
        (_, Some(rustls::Error::InvalidCertificate(_))) => {
            "Name the authority that signed the server's certificate in sslrootcert, and the server by a name that \
             the certificate has"
        }
        (_, Some(_)) => "Check sslmode, sslcert and sslkey in the URL",
        _ => return error.into(),
    };
    let cause = error.as_db_error().map_or_else(|| described(&error), |reported| reported.message().into());
    StoreError::Other(format!("{cause}. {advice}"))
}

/// PgBouncer gives one code to all its errors, whether or not waiting can help.
fn is_refusal_by_pooler(error: &tokio_postgres::Error) -> bool {
    let message = error.as_db_error().map_or("", DbError::message);
    ["authentication failed", "no such", "unsupported startup"].iter().any(|words| message.contains(words))
}
