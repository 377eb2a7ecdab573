//! How domain types are kept in columns.

use rusqlite::types::{FromSql, FromSqlError, FromSqlResult, ToSql, ToSqlOutput, ValueRef};

use crate::model::{
    AuditId, DeliveryId, DestinationId, EndpointId, EndpointKey, FailureKey, Headers, Reason, Signing,
    Status, Target, Time, TokenId, Verification,
};
use crate::store::backend::EventRole;

macro_rules! as_inner {
    ($($type:ident),*) => {$(
        impl ToSql for $type {
            fn to_sql(&self) -> rusqlite::Result<ToSqlOutput<'_>> {
                self.0.to_sql()
            }
        }

        impl FromSql for $type {
            fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
                FromSql::column_result(value).map(Self)
            }
        }
    )*};
}
as_inner!(
    Time,
    EndpointKey,
    DeliveryId,
    DestinationId,
    Headers,
    Target,
    EventRole,
    FailureKey,
    TokenId,
    AuditId
);

macro_rules! as_text {
    ($($type:ident),* => $text:expr) => {$(
        impl ToSql for $type {
            fn to_sql(&self) -> rusqlite::Result<ToSqlOutput<'_>> {
                Ok($text(*self).into())
            }
        }

        impl FromSql for $type {
            fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
                value.as_str()?.parse().map_err(|_| FromSqlError::InvalidType)
            }
        }
    )*};
}
as_text!(EndpointId => |id: EndpointId| id.to_string());
as_text!(Signing, Status, Reason, Verification => <&str>::from);
