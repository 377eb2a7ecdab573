//! Remembers the settings that a writer has parsed. A forwarder reads the same few twice in each commit, and
//! decrypting and parsing them costs far more than a copy.

use std::cell::RefCell;
use std::collections::BTreeMap;

use hookshelf_core::model::{DestinationId, DestinationSettings, EndpointKey, EndpointSettings};

/// These two limits bound the memory. When it is full, it starts afresh.
const MOST_ROWS: usize = 256;
const LARGEST_STORED: usize = 8 << 10;

#[derive(Default)]
pub(super) struct ParsedSettings {
    pub endpoints: ByRow<EndpointKey, EndpointSettings>,
    pub destinations: ByRow<DestinationId, DestinationSettings>,
}

/// For each row, the bytes that it last held and what they mean.
pub(super) struct ByRow<K, T>(RefCell<BTreeMap<K, (Vec<u8>, T)>>);

impl<K, T> Default for ByRow<K, T> {
    fn default() -> Self {
        Self(RefCell::default())
    }
}

impl<K: Ord, T: Clone> ByRow<K, T> {
    /// Calls `parse` unless the row still holds the same bytes, so the result is never out of date.
    pub(crate) fn get_or_parse<E>(
        &self,
        row: K,
        stored: &[u8],
        parse: impl FnOnce() -> Result<T, E>,
    ) -> Result<T, E> {
        let mut rows = self.0.borrow_mut();
        match rows.get(&row) {
            Some((bytes, settings)) if bytes == stored => return Ok(settings.clone()),
            None if rows.len() >= MOST_ROWS => rows.clear(),
            _ => {}
        }
        let settings = parse()?;
        if stored.len() <= LARGEST_STORED {
            rows.insert(row, (stored.into(), settings.clone()));
        }
        Ok(settings)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_row_is_parsed_again_only_when_its_bytes_change() {
        let rows = ByRow::default();
        let read = |row, stored: &str, parsed| rows.get_or_parse(row, stored.as_bytes(), || parsed);
        assert_eq!(read(1, "a", Ok("first")), Ok("first"));
        assert_eq!(read(1, "a", Ok("again")), Ok("first"));
        assert_eq!(read(2, "a", Ok("another row")), Ok("another row"));
        assert_eq!(read(1, "b", Err("unreadable")), Err("unreadable"));
        assert_eq!(read(1, "c", Ok("changed")), Ok("changed"));
    }

    #[test]
    fn its_memory_is_bounded() {
        let rows = ByRow::default();
        for row in 0..10 * MOST_ROWS {
            rows.get_or_parse(row, &vec![0; LARGEST_STORED + row % 2], || Ok::<_, ()>(())).unwrap();
            assert!(rows.0.borrow().len() <= MOST_ROWS);
        }
        assert!(rows.0.borrow().keys().all(|row| row % 2 == 0));
    }
}
