//! How values go to and from PostgreSQL. The statement says whether an integer is a flag, and whether text is `bytea`.

use std::error::Error;
use std::fmt;

use bytes::{Bytes, BytesMut};
use tokio_postgres::types::{FromSql, IsNull, ToSql, Type, to_sql_checked};

use crate::sql::{Columns, Stored, Value};
use crate::{Result, StoreError};

type BoxError = Box<dyn Error + Send + Sync>;

/// A value in the form in which it is sent.
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Encoded(Option<Bytes>);

impl Encoded {
    pub(crate) fn new(value: &impl ToSql, kind: &Type) -> Result<Self> {
        let mut bytes = BytesMut::new();
        let is_null =
            value.to_sql_checked(kind, &mut bytes).map_err(|error| StoreError::Other(error.to_string()))?;
        Ok(Self(matches!(is_null, IsNull::No).then(|| bytes.freeze())))
    }

    pub(crate) fn len(&self) -> usize {
        self.0.as_ref().map_or(0, Bytes::len)
    }
}

/// Shows only the length, because the library logs each value at debug level and a value may be a secret.
impl fmt::Debug for Encoded {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} bytes", self.len())
    }
}

impl ToSql for Encoded {
    fn to_sql(&self, _: &Type, out: &mut BytesMut) -> Result<IsNull, BoxError> {
        out.extend_from_slice(self.0.as_deref().unwrap_or_default());
        Ok(if self.0.is_some() { IsNull::No } else { IsNull::Yes })
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    to_sql_checked!();
}

impl ToSql for Value<'_> {
    fn to_sql(&self, kind: &Type, out: &mut BytesMut) -> Result<IsNull, BoxError> {
        match (self, kind) {
            (Self::Null, _) => Ok(IsNull::Yes),
            (Self::Integer(flag), &Type::BOOL) => (*flag != 0).to_sql(kind, out),
            (Self::Integer(number), &Type::INT4) => i32::try_from(*number)?.to_sql(kind, out),
            (Self::Integer(number), _) => number.to_sql_checked(kind, out),
            // Text and `bytea` are sent alike.
            (Self::Text(text), _) => text.as_bytes().to_sql(kind, out),
            (Self::Bytes(bytes), _) => bytes.as_ref().to_sql(kind, out),
            (Self::List(items), _) => items.to_sql_checked(kind, out),
        }
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    to_sql_checked!();
}

impl<'r> FromSql<'r> for Stored<'r> {
    fn from_sql(kind: &Type, raw: &'r [u8]) -> Result<Self, BoxError> {
        Ok(match *kind {
            Type::BOOL => Self::Integer(bool::from_sql(kind, raw)?.into()),
            Type::INT4 => Self::Integer(i32::from_sql(kind, raw)?.into()),
            Type::INT8 => Self::Integer(i64::from_sql(kind, raw)?),
            _ => Self::Bytes(raw),
        })
    }

    fn from_sql_null(_: &Type) -> Result<Self, BoxError> {
        Ok(Self::Null)
    }

    fn accepts(_: &Type) -> bool {
        true
    }
}

impl Columns for tokio_postgres::Row {
    fn at(&self, index: usize) -> Result<Stored<'_>> {
        Ok(self.try_get(index)?)
    }

    fn unreadable(&self, name: &str) -> StoreError {
        StoreError::Other(format!("this release does not know a value in the column {name}"))
    }
}
