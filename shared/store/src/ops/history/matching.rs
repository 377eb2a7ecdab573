//! Which deliveries a filter selects. Lists and all bulk jobs come through here, so they cannot disagree.

use std::collections::HashMap;
use std::ops::Range;

use hookshelf_base::Headers;
use hookshelf_base::body::Body;
use hookshelf_core::model::{DeliveryId, Target};
use hookshelf_core::rules::rows::DeliveryRow;
use hookshelf_core::rules::search::{Content, Snippet};
use hookshelf_core::rules::select::{Filter, Subset};
use memchr::memmem::Finder;

use super::deliveries::payload_ids;
use crate::compression::decompress_into;
use crate::tables::{AttemptRow, Order, Walk};
use crate::{Reader, Result};

#[derive(Default)]
pub(crate) struct Matches {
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
    pub(crate) fn walk<'a>(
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
        let mut ids = crate::ops::distinct(ids.iter().copied().filter(|id| span.contains(id)));
        if order == Order::NewestFirst {
            ids.reverse();
        }
        Ok(Box::new(ListedIds(ids.into_iter())))
    }

    /// Those that match in all but their content.
    pub(crate) fn matching_rows(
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

    pub(crate) fn matching_content(&self, filter: &Filter, mut rows: Vec<DeliveryRow>) -> Result<Matches> {
        if filter.claimed_type().is_some() {
            let types = self.claimed_types(rows.iter())?;
            rows.retain(|row| filter.has_type(types.get(&row.id).map(String::as_str)));
        }
        if filter.reads_labels() {
            let mut labels = self.shown_labels(&Vec::from_iter(&rows), usize::MAX)?.into_iter();
            rows.retain(|_| labels.next().is_some_and(|labels| filter.has_labels(&labels)));
        }
        if filter.text.is_none() && filter.search.is_none() {
            return Ok(Matches { rows, ..Matches::default() });
        }
        let others = if filter.looks_everywhere { self.other_texts(&rows)? } else { Vec::new() };
        let sources = self.mask_sources(rows.iter().map(|row| row.endpoint))?;
        let masks = sources.masks();
        let text = filter.text.as_ref().map(Finder::new);
        let (mut is_match, mut snippets) = (vec![false; rows.len()], HashMap::new());
        let (mut searched, mut buffer, mut scratch) = (0, Vec::new(), Vec::new());
        self.rows.visit_bodies(&rows, &mut |index, mut target, mut headers, stored| {
            let (row, others) = (&rows[index], others.get(index).map_or(&[][..], Vec::as_slice));
            let Ok(arrived) = decompress_into(stored, row.size as usize, &mut buffer) else { return };
            let mut find = |target: &Target, headers: &Headers, body: &Body<'_>| {
                let texts = [target.sub_path().as_bytes(), body.bytes()]
                    .into_iter()
                    .chain(others.iter().map(Vec::as_slice));
                if text.as_ref().is_some_and(|text| !texts.into_iter().any(|it| text.find(it).is_some())) {
                    return None;
                }
                let content =
                    Content { id: row.id, event_id: row.event.id.as_deref(), target, headers, body, others };
                filter
                    .search
                    .as_ref()
                    .map_or(Some(None), |search| search.find(&content, &mut scratch).map(Some))
            };
            let body = Body::read(&headers, arrived);
            let mut found = find(&target, &headers, &body);
            // Masking only takes text away, so it need be done only for a match.
            if found.is_some() {
                let masks = masks.of(row.endpoint);
                masks.hide_in_head(&mut target, &mut headers);
                let masked = masks.masked_body(body.bytes());
                let masked = masked.as_deref().map(|bytes| Body::unpacked(&headers, bytes));
                found = find(&target, &headers, masked.as_ref().unwrap_or(&body));
            }
            is_match[index] = found.is_some();
            searched += u64::from(found.is_some() || body.unreadable().is_none());
            snippets.extend(found.flatten().map(|snippet| (row.id, snippet)));
        })?;
        let (unsearched, mut is_match) = (rows.len() as u64 - searched, is_match.into_iter());
        rows.retain(|_| is_match.next() == Some(true));
        Ok(Matches { rows, snippets, unsearched })
    }

    /// For each delivery, all that is stored of it besides its body.
    fn other_texts(&self, rows: &[DeliveryRow]) -> Result<Vec<Vec<Vec<u8>>>> {
        let requests = self.rows.requests_without_body(&payload_ids(rows))?;
        let mut texts = Vec::new();
        for (row, request) in rows.iter().zip(requests) {
            let mut own = vec![row.event.kind.clone().unwrap_or_default().into_bytes()];
            if let Some(request) = request {
                own.extend([
                    request.info.target.senders_text().into(),
                    request.remote_address.unwrap_or_default().into(),
                    request.headers.0,
                ]);
            }
            texts.push(own);
        }
        let ids: Vec<DeliveryId> = rows.iter().map(|row| row.id).collect();
        let forwards: Vec<_> = self.rows.forwards(&ids)?.concat().iter().map(|forward| forward.key).collect();
        let attempts: Vec<AttemptRow> =
            self.rows.attempts(&forwards, i32::MAX as usize)?.into_iter().flatten().collect();
        let leases: Vec<_> = attempts.iter().map(|attempt| attempt.lease).collect();
        let exchanges = self.responses(&leases)?.into_iter().zip(self.attached_texts(&leases)?);
        for (attempt, (response, attached)) in attempts.into_iter().zip(exchanges) {
            let Some(index) = ids.iter().position(|id| *id == attempt.lease.delivery) else { continue };
            let said = [attempt.error, response.text(), Some(attempt.url)]
                .into_iter()
                .flatten()
                .map(String::into_bytes);
            texts[index].extend(said.chain([response.headers.0]).chain(attached));
        }
        Ok(texts)
    }
}
