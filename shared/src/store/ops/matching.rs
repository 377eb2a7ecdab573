//! Which deliveries a filter selects. Lists and all bulk jobs come through here, so they cannot disagree.

use std::collections::HashMap;
use std::ops::Range;

use memchr::memmem::Finder;

use super::deliveries::payload_ids;
use crate::base::body::is_gzip;
use crate::model::{DeliveryId, Headers};
use crate::rules::rows::DeliveryRow;
use crate::rules::search::{Content, Finding, Snippet};
use crate::rules::select::Subset;
use crate::store::backend::{Order, Walk};
use crate::store::compression::decompress_into;
use crate::store::{Filter, Reader, Result};

#[derive(Default)]
pub(super) struct Matches {
    /// In the order that they were given.
    pub rows: Vec<DeliveryRow>,
    pub snippets: HashMap<DeliveryId, Snippet>,
    /// How many bodies could not be read to their end, and did not match so far.
    pub unsearched: u64,
}

struct ListedIds(std::vec::IntoIter<DeliveryId>);

impl Walk for ListedIds {
    fn take(&mut self, count: usize) -> Result<Vec<DeliveryId>> {
        Ok(self.0.by_ref().take(count).collect())
    }
}

impl<'c> Reader<'c> {
    /// Goes through the filter's own ids if it has any, and else through the subsets.
    pub(super) fn walk<'a>(
        &self,
        filter: &Filter,
        subsets: &[Subset<'a>],
        span: Range<DeliveryId>,
        order: Order,
    ) -> Result<Box<dyn Walk + 'a>>
    where
        'c: 'a,
    {
        // The failure index is not filtered by endpoint. Check the scope first, or `next_before` would reveal ids
        // from a group that this token may not see.
        if let (Some(key), Some(_)) = (filter.failure, self.scope)
            && !self.visible_groups(filter.endpoint)?.iter().any(|(group, _)| group.key == key)
        {
            return Ok(Box::new(ListedIds(Vec::new().into_iter())));
        }
        let Some(ids) = &filter.ids else {
            return self.rows.walk(self.covered(filter.endpoint).as_deref(), subsets, span, order);
        };
        let mut ids = super::distinct(ids.iter().copied().filter(|id| span.contains(id)));
        if order == Order::NewestFirst {
            ids.reverse();
        }
        Ok(Box::new(ListedIds(ids.into_iter())))
    }

    /// Those that match in all but their content.
    pub(super) fn matching_rows(
        &self,
        filter: &Filter,
        mut rows: Vec<DeliveryRow>,
    ) -> Result<Vec<DeliveryRow>> {
        rows.retain(|row| filter.matches(row));
        if let Some(group) = filter.failure {
            let mut misses =
                self.rows.misses(&rows.iter().map(|row| row.id).collect::<Vec<_>>())?.into_iter();
            rows.retain(|_| misses.next().is_some_and(|own| own.iter().any(|miss| miss.group == group)));
        }
        Ok(rows)
    }

    pub(super) fn matching_content(&self, filter: &Filter, mut rows: Vec<DeliveryRow>) -> Result<Matches> {
        if filter.claimed_type().is_some() {
            let types = self.claimed_types(rows.iter())?;
            rows.retain(|row| filter.has_type(types.get(&row.id).map(String::as_str)));
        }
        if filter.text.is_none() && filter.search.is_none() {
            return Ok(Matches { rows, ..Matches::default() });
        }
        let (payloads, text) = (payload_ids(&rows), filter.text.as_ref().map(Finder::new));
        let reads_headers = filter.search.as_ref().is_some_and(|search| search.reads_headers());
        let requests = self.rows.requests_without_body(if reads_headers { &payloads } else { &[] })?;

        let (mut is_match, mut snippets) = (vec![false; rows.len()], HashMap::new());
        let (mut searched, mut buffer, mut scratch, no_headers) =
            (0, Vec::new(), Vec::new(), Headers::default());
        self.rows.visit_bodies(&payloads, &mut |place, target, stored| {
            let row = &rows[place];
            let Ok(body) = decompress_into(stored, row.size as usize, &mut buffer) else { return };
            is_match[place] = text.as_ref().is_none_or(|text| {
                text.find(target.sub_path().as_bytes()).is_some() || text.find(body).is_some()
            });
            // Literal text is looked for in the bytes as they are, so it says nothing of what they unpack to.
            searched += u64::from(is_match[place] || !is_gzip(body));
            let Some(search) = filter.search.as_ref().filter(|_| is_match[place]) else { return };
            let headers = requests.get(place).and_then(Option::as_ref).map_or(&no_headers, |it| &it.headers);
            let content = Content { id: row.id, event_id: row.event.id.as_deref(), target, headers, body };
            match search.find(&content, &mut scratch) {
                Finding::Match(snippet) => drop(snippets.insert(row.id, snippet)),
                Finding::NoMatch => is_match[place] = false,
                Finding::Unsearched => (is_match[place], searched) = (false, searched - 1),
            }
        })?;
        let (unsearched, mut is_match) = (rows.len() as u64 - searched, is_match.into_iter());
        rows.retain(|_| is_match.next() == Some(true));
        Ok(Matches { rows, snippets, unsearched })
    }
}
