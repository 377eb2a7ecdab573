//! Values on their way to the database.

use std::borrow::Cow;

use hookshelf_base::{Reason, Signing, Status, Time, Verification};
use hookshelf_core::model::{
    AuditId, DeliveryId, DestinationId, EndpointId, EndpointKey, FailureKey, TokenId,
};
use hookshelf_core::rules::lines::{Lining, PlaceState};

use super::Stored;
use crate::tables::{AttachmentKind, EventRole, Note, NoticeKind};
use crate::{Result, StoreError};

#[derive(Clone, Debug)]
pub(crate) enum Value<'a> {
    Null,
    /// A flag too.
    Integer(i64),
    Text(Cow<'a, str>),
    Bytes(Cow<'a, [u8]>),
    /// Only PostgreSQL takes one.
    List(Vec<Value<'a>>),
}

pub(crate) type Named<'a> = (&'static str, Value<'a>);

/// Names values as a struct expression names its fields: `values![id, status: row.status]`.
macro_rules! values {
    (@value $name:ident) => { $name };
    (@value $name:ident $value:expr) => { $value };
    ($($name:ident $(: $value:expr)?),*) => {
        [$((stringify!($name), $crate::sql::Value::from(values!(@value $name $($value)?)))),*]
    };
}
pub(crate) use values;

/// For a query whose one parameter is `:id`.
pub(crate) fn by_id<T: Copy + Into<Value<'static>>>(ids: &[T]) -> impl Iterator<Item = [Named<'static>; 1]> {
    ids.iter().map(|id| [("id", (*id).into())])
}

/// Sets of values that all have the same names.
#[derive(Default)]
pub(crate) struct ValueSets<'a> {
    names: Vec<&'static str>,
    /// One set after another.
    values: Vec<Value<'a>>,
    count: usize,
}

impl<'a> ValueSets<'a> {
    pub(crate) fn one(set: impl IntoIterator<Item = Named<'a>>) -> Self {
        let (names, values) = set.into_iter().unzip();
        Self { names, values, count: 1 }
    }

    pub(crate) fn len(&self) -> usize {
        self.count
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.count == 0
    }

    pub(crate) fn names(&self) -> &[&'static str] {
        &self.names
    }

    pub(crate) fn get(&self, index: usize) -> &[Value<'a>] {
        &self.values[index * self.names.len()..][..self.names.len()]
    }

    /// Where each of a statement's parameters stands in a set.
    pub(crate) fn positions(&self, parameters: &[String]) -> Result<Vec<usize>> {
        let position = |parameter: &String| {
            let position = self.names.iter().position(|name| name == parameter);
            position.ok_or_else(|| StoreError::Other(format!("no value was given for :{parameter}")))
        };
        parameters.iter().map(position).collect()
    }
}

impl<'a, const N: usize> FromIterator<[Named<'a>; N]> for ValueSets<'a> {
    fn from_iter<I: IntoIterator<Item = [Named<'a>; N]>>(sets: I) -> Self {
        let sets = sets.into_iter();
        let mut all = Self { values: Vec::with_capacity(N * sets.size_hint().0), ..Self::default() };
        for set in sets {
            if all.is_empty() {
                all.names = set.iter().map(|(name, _)| *name).collect();
            }
            all.values.extend(set.map(|(_, value)| value));
            all.count += 1;
        }
        all
    }
}

impl<'a> Value<'a> {
    pub(crate) fn list(items: impl IntoIterator<Item: Into<Self>>) -> Self {
        Self::List(items.into_iter().map(Into::into).collect())
    }
}

impl<'a, T: Into<Value<'a>>> From<Option<T>> for Value<'a> {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

macro_rules! written_as {
    ($($type:ty),* => |$it:ident| $value:expr) => {$(
        impl<'a> From<$type> for Value<'a> {
            fn from($it: $type) -> Self {
                $value
            }
        }
    )*};
}

written_as!(i64 => |it| Self::Integer(it));
written_as!(bool, u16, u32 => |it| Self::Integer(it.into()));
// `usize::MAX` stands for no limit.
written_as!(usize => |it| Self::Integer(it.try_into().unwrap_or(i64::MAX)));
written_as!(&'a str, &'a String, String => |it| Self::Text(it.into()));
written_as!(&'a Option<String> => |it| it.as_deref().into());
written_as!(&'a [u8], &'a Vec<u8>, Vec<u8> => |it| Self::Bytes(it.into()));
written_as!(Time, EndpointKey, DeliveryId, DestinationId, EventRole, FailureKey, TokenId, AuditId => |it| Self::Integer(it.0));
written_as!(Signing, Status, Reason, Verification, AttachmentKind, Note, NoticeKind => |it| <&str>::from(it).into());
written_as!(PlaceState => |it| Self::Integer(it as i64));
written_as!(Lining => |it| Self::Integer(match it {
    Lining::Clearing => -2,
    Lining::InUse => -1,
    Lining::Unused => 0,
    Lining::Adopting(after) => after.0 + 1,
}));
written_as!(EndpointId => |it| it.to_string().into());

written_as!(Stored<'a> => |it| match it {
    Stored::Null => Self::Null,
    Stored::Integer(number) => number.into(),
    Stored::Bytes(bytes) => bytes.into(),
});
