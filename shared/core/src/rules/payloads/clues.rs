//! Finds what failed payloads have in common that accepted ones do not.
//!
//! A false clue is worse than none. So a failed payload is compared only with accepted ones of its own event type, and
//! a trait counts only if chance would hardly have split any of the traits so well.

use std::collections::BTreeMap;

use hookshelf_base::MASK;
use hookshelf_base::credentials::names_credential;
use serde_json::Value;
use strum::VariantArray;

use super::identifiers::{is_id_or_time, names_id};
use super::shapes::{BLANK_VALUES, Documents, JsonType, Path, Shapes};
use crate::model::{Clue, ClueKind, DeliveryId};

const MOST_CLUES: usize = 5;
/// At least this share of the failed have a trait, and at most the other share of the accepted.
const LEAST_AMONG_FAILED: f64 = 0.9;
const MOST_AMONG_ACCEPTED: f64 = 0.1;
/// How often a group with no cause in its payloads may get a clue.
const FALSE_CLUE_RATE: f64 = 0.01;
const FEWEST_ACCEPTED: usize = 3;
const DAY_MS: i64 = 24 * 60 * 60 * 1000;

pub struct Sample {
    pub id: DeliveryId,
    /// The id under which its request first arrived, which tells when.
    pub arrival: DeliveryId,
    pub event_type: Option<String>,
    pub has_failed: bool,
}

#[derive(Default)]
pub struct ClueFinder {
    shapes: Shapes,
    samples: Vec<Sample>,
}

/// Something that a payload may have at one path.
struct Trait<'s> {
    path: usize,
    kind: ClueKind,
    /// As JSON, or a type's name.
    value: Option<&'s str>,
    holders: Documents,
}

/// Failed and accepted payloads, in groups that are alike in all that must not become a clue.
struct Comparison {
    groups: Vec<(Documents, Documents)>,
    failed: Documents,
    accepted: Documents,
    /// How many traits are about as common as a clue would be, and so had their chance to be one.
    chances: usize,
}

fn ln_ways_to_choose(all: usize, chosen: usize) -> f64 {
    (0..chosen.min(all - chosen)).map(|taken| ((all - taken) as f64 / (taken + 1) as f64).ln()).sum()
}

impl Comparison {
    /// A sample without a key is left out, and so is a group that lacks either side.
    fn new<'s, K: Ord>(
        samples: &'s [Sample],
        traits: &[Trait<'_>],
        key: impl Fn(&'s Sample) -> Option<K>,
    ) -> Self {
        let mut groups: BTreeMap<K, (Documents, Documents)> = BTreeMap::new();
        for (number, sample, key) in
            samples.iter().enumerate().filter_map(|(at, it)| Some((at, it, key(it)?)))
        {
            let (failed, accepted) = groups.entry(key).or_default();
            if sample.has_failed { failed } else { accepted }.add(number);
        }
        let groups = Vec::from_iter(
            groups.into_values().filter(|(failed, accepted)| failed.count() > 0 && accepted.count() > 0),
        );
        let (failed, accepted) = groups
            .iter()
            .fold(Default::default(), |all: (Documents, Documents), it| (all.0.or(it.0), all.1.or(it.1)));
        let (failures, acceptances) = (failed.count() as f64, accepted.count() as f64);
        let fitting = failures * LEAST_AMONG_FAILED..=failures + acceptances * MOST_AMONG_ACCEPTED;
        let chances = traits
            .iter()
            .filter(|it| fitting.contains(&(it.holders.and(failed.or(accepted)).count() as f64)));
        Self { groups, failed, accepted, chances: chances.count().max(1) }
    }

    /// For each group, and for its failed and then its accepted: how many have the trait, and how many there are.
    fn counts(&self, holders: Documents) -> impl Iterator<Item = [(usize, usize); 2]> {
        self.groups.iter().map(move |&(failed, accepted)| {
            [failed, accepted].map(|side| (holders.and(side).count(), side.count()))
        })
    }

    /// How much more common it is among the failed, up to 1. `None` unless that sets them apart.
    fn difference(&self, holders: Documents) -> Option<f64> {
        let failures = self.failed.count() as f64;
        let among_failed = Some(holders.and(self.failed).count() as f64 / failures)
            .filter(|it| *it >= LEAST_AMONG_FAILED)?;
        // Each group weighs as much as it does among the failed.
        let weighed = self
            .counts(holders)
            .map(|[(_, failed), (holding, accepted)]| (failed * holding) as f64 / accepted as f64);
        let among_accepted = Some(weighed.sum::<f64>() / failures).filter(|it| *it <= MOST_AMONG_ACCEPTED)?;
        (self.accepted.count() >= FEWEST_ACCEPTED).then_some(among_failed - among_accepted)
    }

    /// The same, unless this split could well have come about had the failures been drawn by lot in each group.
    fn strength(&self, holders: Documents) -> Option<f64> {
        let ln_chance = self.counts(holders).map(|[failed, accepted]| {
            ln_ways_to_choose(failed.1, failed.0) + ln_ways_to_choose(accepted.1, accepted.0)
                - ln_ways_to_choose(failed.1 + accepted.1, failed.0 + accepted.0)
        });
        self.difference(holders)
            .filter(|_| ln_chance.sum::<f64>().exp() * (self.chances as f64) < FALSE_CLUE_RATE)
    }
}

impl ClueFinder {
    /// Of the failed, and of the accepted.
    pub const MOST_SAMPLES: usize = 200;

    pub fn add(&mut self, sample: Sample, document: &str) {
        if self.samples.len() < Documents::MOST {
            self.shapes.add(document, self.samples.len());
            self.samples.push(sample);
        }
    }

    /// Best first. `status_code` is what the app responded to the failed.
    pub fn clues(&self, status_code: Option<u16>) -> Vec<Clue> {
        let (samples, traits) = (&self.samples[..], self.traits());
        let failed_arrivals = || samples.iter().filter(|it| it.has_failed).map(|it| it.arrival);
        let span = failed_arrivals().min().unwrap_or_default()..=failed_arrivals().max().unwrap_or_default();
        let ever = Comparison::new(samples, &traits, |it| Some(&it.event_type));
        let same_day =
            Comparison::new(samples, &traits, |it| Some((&it.event_type, it.arrival.time().0 / DAY_MS)));
        let meanwhile =
            Comparison::new(samples, &traits, |it| span.contains(&it.arrival).then_some(&it.event_type));

        // In an outage, whatever changed at about that time sets the failed apart. So does all that belongs to one
        // customer, if the failed are a run of that customer's. Then only payloads that passed meanwhile are evidence.
        let may_be_outage = matches!(status_code, None | Some(429 | 502..=504));
        let is_one_run = traits.iter().any(|it| self.is_id(it) && ever.strength(it.holders).is_some());
        let holds_over_time = |it: &Trait<'_>| match it.value.filter(|_| it.kind == ClueKind::Value) {
            _ if may_be_outage => false,
            None => true,
            Some(value) => {
                let may_count_up =
                    !BLANK_VALUES.contains(&value) && value.contains(|c: char| c.is_ascii_digit());
                !is_one_run && !may_count_up && same_day.difference(it.holders).is_some()
            }
        };
        let mut found: Vec<(f64, &Trait<'_>)> = Vec::new();
        for it in traits.iter().filter(|it| self.may_be_clue(it, &ever)) {
            let Some(strength) = ever.strength(it.holders) else { continue };
            let is_explained = |(known, other): &(f64, &Trait<'_>)| {
                *known >= strength && self.is_within(it.path, other.path)
            };
            if (holds_over_time(it) || meanwhile.difference(it.holders).is_some())
                && !found.iter().any(is_explained)
            {
                found.retain(|(_, weaker)| weaker.path != it.path);
                found.push((strength, it));
            }
            // A flat payload can differ in thousands of places.
            found.sort_by(|a, b| b.0.total_cmp(&a.0).then(a.1.kind.cmp(&b.1.kind)));
            found.truncate(MOST_CLUES);
        }
        found.into_iter().filter_map(|(_, it)| self.describe(it, &ever)).collect()
    }

    /// A path's traits come after its parent's, and the plainest first.
    fn traits(&self) -> Vec<Trait<'_>> {
        let of_path = |(at, path): (usize, &'_ Path)| {
            let of_type = |json_type: JsonType| path.of_type(json_type);
            let mut traits = vec![(ClueKind::Null, None, of_type(JsonType::Null))];
            if path.name.is_some() {
                traits.insert(0, (ClueKind::Missing, None, self.shapes.lacking(path)));
                traits.push((ClueKind::Present, None, path.present()));
            }
            traits.push((
                ClueKind::Type,
                Some("number"),
                of_type(JsonType::Integer).or(of_type(JsonType::Decimal)),
            ));
            let others =
                JsonType::VARIANTS.iter().filter(|it| !matches!(it, JsonType::Null | JsonType::Integer));
            traits.extend(others.map(|it| (ClueKind::Type, Some(it.into()), of_type(*it))));
            let values = self.shapes.paths[at].values.iter();
            traits.extend(values.map(|(value, holders)| (ClueKind::Value, Some(value.as_str()), *holders)));
            traits.into_iter().map(move |(kind, value, holders)| Trait { path: at, kind, value, holders })
        };
        // One failure proves nothing.
        self.shapes.paths.iter().enumerate().flat_map(of_path).filter(|it| it.holders.count() > 1).collect()
    }

    /// An item goes by its array's name.
    fn name_of(&self, at: usize) -> &str {
        let path = &self.shapes.paths[at];
        path.name.as_deref().unwrap_or_else(|| if at == 0 { "" } else { self.name_of(path.parent) })
    }

    fn is_within(&self, at: usize, outer: usize) -> bool {
        at == outer || (at != 0 && self.is_within(self.shapes.paths[at].parent, outer))
    }

    fn is_id(&self, it: &Trait<'_>) -> bool {
        it.kind == ClueKind::Value
            && names_id(self.name_of(it.path))
            && !BLANK_VALUES.map(Some).contains(&it.value)
    }

    fn may_be_clue(&self, it: &Trait<'_>, ever: &Comparison) -> bool {
        match (it.kind, it.value, self.name_of(it.path)) {
            // The members of an object that only the failed have are not missing from it.
            (ClueKind::Missing, ..) => {
                self.shapes.paths[it.path].present().and(ever.accepted).count() * 2 >= ever.accepted.count()
            }
            (ClueKind::Value, Some(value), name) if !BLANK_VALUES.contains(&value) => {
                !is_id_or_time(name, value) && !names_credential(name) && !value.contains(MASK)
            }
            _ => true,
        }
    }

    fn describe(&self, it: &Trait<'_>, ever: &Comparison) -> Option<Clue> {
        let failed = &self.samples[it.holders.and(ever.failed).numbers().next()?];
        let others = ever.accepted.without(it.holders);
        // One that has the path shows the difference best.
        let showing = others.and(self.shapes.paths[it.path].present()).numbers().chain(others.numbers());
        let accepted = showing
            .map(|number| &self.samples[number])
            .min_by_key(|it| it.event_type != failed.event_type)?;
        let as_json = |text: &str| {
            if it.kind == ClueKind::Type { Some(Value::from(text)) } else { serde_json::from_str(text).ok() }
        };
        let clue = Clue {
            selector: self.shapes.pointer(it.path),
            kind: it.kind,
            value: it.value.and_then(as_json),
            failed: it.holders.and(ever.failed).count(),
            failed_of: ever.failed.count(),
            accepted: it.holders.and(ever.accepted).count(),
            accepted_of: ever.accepted.count(),
            failed_id: failed.id,
            accepted_id: accepted.id,
            text: String::new(),
        };
        Some(clue.with_text())
    }
}
