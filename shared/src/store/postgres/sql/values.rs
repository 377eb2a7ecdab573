//! How domain types go to and from PostgreSQL. A set goes as one array for each column.

use std::error::Error;
use std::fmt;

use bytes::{Bytes, BytesMut};
use tokio_postgres::Row;
use tokio_postgres::types::{FromSql, FromSqlOwned, IsNull, ToSql, Type, to_sql_checked};

use crate::model::{
    AuditId, DeliveryId, DestinationId, EndpointId, EndpointKey, FailureKey, Headers, Reason, Signing,
    Status, Time, TokenId, Verification,
};
use crate::store::backend::EventRole;
use crate::store::{Result, StoreError};

type BoxError = Box<dyn Error + Send + Sync>;
pub type Values<'a> = &'a [&'a (dyn ToSql + Sync)];

/// A value in the form in which it is sent.
#[derive(Clone, PartialEq, Eq)]
pub struct Encoded(pub Option<Bytes>);

impl Encoded {
    pub fn all(values: Values<'_>, types: &[Type]) -> Result<Vec<Self>> {
        let encode = |(value, kind): (&&(dyn ToSql + Sync), &Type)| {
            let mut bytes = BytesMut::new();
            let is_null = value
                .to_sql_checked(kind, &mut bytes)
                .map_err(|error| StoreError::Other(error.to_string()))?;
            Ok(Self(matches!(is_null, IsNull::No).then(|| bytes.freeze())))
        };
        values.iter().zip(types).map(encode).collect()
    }

    pub fn len(&self) -> usize {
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

/// Text that is stored as `bytea`.
pub struct Text(pub String);

/// A number that is stored as `bigint`.
pub struct Number<T>(pub T);

macro_rules! stored_as {
    ($stored:ty: $($type:ty),* => $write:expr, $read:expr) => {$(
        impl ToSql for $type {
            fn to_sql(&self, kind: &Type, out: &mut BytesMut) -> Result<IsNull, BoxError> {
                let write: fn(&Self) -> $stored = $write;
                write(self).to_sql(kind, out)
            }

            fn accepts(kind: &Type) -> bool {
                <$stored as ToSql>::accepts(kind)
            }

            to_sql_checked!();
        }

        impl FromSql<'_> for $type {
            fn from_sql(kind: &Type, raw: &[u8]) -> Result<Self, BoxError> {
                let read: fn($stored) -> Option<Self> = $read;
                Ok(read(FromSql::from_sql(kind, raw)?).ok_or("this release does not know the value")?)
            }

            fn accepts(kind: &Type) -> bool {
                <$stored as FromSql>::accepts(kind)
            }
        }
    )*};
}
stored_as!(
    i64: Time, EndpointKey, DeliveryId, DestinationId, EventRole, FailureKey, TokenId, AuditId
    => |it| it.0, |number| Some(Self(number))
);
stored_as!(String: EndpointId, Signing, Status, Reason, Verification => Self::to_string, |text| text.parse().ok());
stored_as!(Vec<u8>: Headers => |it| it.0.clone(), |bytes| Some(Self(bytes)));

impl FromSql<'_> for Text {
    fn from_sql(_: &Type, raw: &[u8]) -> Result<Self, BoxError> {
        Ok(Self(str::from_utf8(raw)?.into()))
    }

    fn accepts(kind: &Type) -> bool {
        *kind == Type::BYTEA
    }
}

impl<T: TryFrom<i64>> FromSql<'_> for Number<T> {
    fn from_sql(kind: &Type, raw: &[u8]) -> Result<Self, BoxError> {
        Ok(Self(T::try_from(i64::from_sql(kind, raw)?).map_err(|_| "the number is out of range")?))
    }

    fn accepts(kind: &Type) -> bool {
        *kind == Type::INT8
    }
}

/// Reads a row's columns from left to right.
pub struct Columns<'r> {
    row: &'r Row,
    next: usize,
}

impl<'r> Columns<'r> {
    pub fn of(row: &'r Row) -> Self {
        Self { row, next: 0 }
    }

    pub fn get<T: FromSql<'r>>(&mut self) -> Result<T> {
        self.next += 1;
        Ok(self.row.try_get(self.next - 1)?)
    }

    pub fn number<T: TryFrom<i64>>(&mut self) -> Result<T> {
        Ok(self.get::<Number<T>>()?.0)
    }

    pub fn optional_number<T: TryFrom<i64>>(&mut self) -> Result<Option<T>> {
        Ok(self.get::<Option<Number<T>>>()?.map(|number| number.0))
    }

    pub fn optional_text(&mut self) -> Result<Option<String>> {
        Ok(self.get::<Option<Text>>()?.map(|text| text.0))
    }
}

pub fn first_column<T: FromSqlOwned>(row: &mut Columns<'_>) -> Result<T> {
    row.get()
}

/// One column of a set.
pub fn column<'a, I, T>(items: &'a [I], value: impl Fn(&'a I) -> T) -> Vec<T> {
    items.iter().map(value).collect()
}

pub fn bytes_of(text: &Option<String>) -> Option<&[u8]> {
    text.as_deref().map(str::as_bytes)
}

/// `usize::MAX` stands for no limit.
pub fn limit(count: usize) -> i64 {
    i64::try_from(count).unwrap_or(i64::MAX)
}
