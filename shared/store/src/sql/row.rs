//! Reads a row's columns by name.

use std::cell::Cell;

use hookshelf_base::{Headers, Reason, Signing, Status, Time, Verification};
use hookshelf_core::model::{
    AuditId, DeliveryId, DestinationId, EndpointId, EndpointKey, FailureKey, Target, TokenId,
};
use hookshelf_core::rules::admit::EventHash;
use hookshelf_core::rules::lines::{Lining, PlaceState};

use crate::tables::EventRole;
use crate::{Result, StoreError};

/// What a column holds. A flag is an integer, and text is bytes.
#[derive(Clone, Copy)]
pub(crate) enum Stored<'r> {
    Null,
    Integer(i64),
    Bytes(&'r [u8]),
}

/// A row of a database's own library.
pub(crate) trait Columns {
    fn at(&self, index: usize) -> Result<Stored<'_>>;
    /// The error for a value that this release cannot have written.
    fn unreadable(&self, name: &str) -> StoreError;
}

pub(crate) struct Row<'r> {
    columns: &'r dyn Columns,
    names: &'r [String],
    /// Columns are mostly read in order, so the search for a name starts here.
    next: Cell<usize>,
}

impl<'r> Row<'r> {
    pub(crate) fn new(columns: &'r dyn Columns, names: &'r [String]) -> Self {
        Self { columns, names, next: Cell::new(0) }
    }

    pub(crate) fn get<T: FromStored<'r>>(&self, name: &str) -> Result<T> {
        let index = (self.next.get()..self.names.len())
            .chain(0..self.next.get())
            .find(|index| self.names[*index] == name);
        let index = index.ok_or_else(|| StoreError::Other(format!("the query has no column {name}")))?;
        self.next.set(index + 1);
        T::from_stored(self.columns.at(index)?).ok_or_else(|| self.columns.unreadable(name))
    }
}

impl Row<'_> {
    /// For a query with one column.
    pub(crate) fn only<T: for<'r> FromStored<'r>>(row: &Row<'_>) -> Result<T> {
        row.get(row.names.last().map_or("", String::as_str))
    }
}

pub(crate) trait FromStored<'r>: Sized {
    fn from_stored(stored: Stored<'r>) -> Option<Self>;
}

impl<'r, T: FromStored<'r>> FromStored<'r> for Option<T> {
    fn from_stored(stored: Stored<'r>) -> Option<Self> {
        if let Stored::Null = stored { Some(None) } else { T::from_stored(stored).map(Some) }
    }
}

macro_rules! read_from {
    ($kind:ident: $($type:ty),* => |$it:ident| $value:expr) => {$(
        impl<'r> FromStored<'r> for $type {
            fn from_stored(stored: Stored<'r>) -> Option<Self> {
                if let Stored::$kind($it) = stored { $value } else { None }
            }
        }
    )*};
}

read_from!(Integer: i64 => |it| Some(it));
read_from!(Integer: u16, u32, usize => |it| it.try_into().ok());
read_from!(Integer: bool => |it| Some(it != 0));
read_from!(Integer: Time, EndpointKey, DeliveryId, DestinationId, EventRole, FailureKey, TokenId, AuditId => |it| Some(Self(it)));
read_from!(Integer: PlaceState => |it| Self::from_repr(it.try_into().ok()?));
read_from!(Integer: Lining => |it| Some(match it {
    ..-1 => Self::Clearing,
    -1 => Self::InUse,
    0 => Self::Unused,
    1.. => Self::Adopting(DeliveryId(it - 1)),
}));
read_from!(Bytes: &'r [u8] => |it| Some(it));
read_from!(Bytes: Vec<u8> => |it| Some(it.into()));
read_from!(Bytes: EventHash => |it| it.try_into().ok().map(Self));
read_from!(Bytes: Headers => |it| Some(Self(it.into())));
read_from!(Bytes: &'r str => |it| str::from_utf8(it).ok());
read_from!(Bytes: Target => |it| Some(Self(str::from_utf8(it).ok()?.into())));
read_from!(Bytes: String, EndpointId, Signing, Status, Reason, Verification => |it| str::from_utf8(it).ok()?.parse().ok());
