//! Interleaves runs, and prints their medians.

use std::collections::BTreeMap;

use crate::subject::{self, Subject};

const ROUNDS: usize = 5;
/// For a rate that is taken in about a second, which is less steady.
pub(crate) const MANY_ROUNDS: usize = 11;

pub(crate) fn rounds() -> impl Iterator<Item = (usize, &'static Subject)> {
    rounds_of(ROUNDS)
}

/// Each subject in turn with its place among them, `count` times over. They take turns to go first.
pub(crate) fn rounds_of(count: usize) -> impl Iterator<Item = (usize, &'static Subject)> {
    let subjects = subject::all();
    let places = (0..count).flat_map(|round| (0..subjects.len()).map(move |turn| round + turn));
    places.map(|place| (place % subjects.len(), &subjects[place % subjects.len()]))
}

/// Rounds for features that another build may lack.
pub(crate) fn own_rounds() -> impl Iterator<Item = &'static Subject> {
    own_rounds_of(ROUNDS)
}

pub(crate) fn own_rounds_of(count: usize) -> impl Iterator<Item = &'static Subject> {
    rounds_of(count).map(|(_, subject)| subject).filter(|subject| !matches!(subject, Subject::OtherBuild(_)))
}

/// Measurements by subject and name, one from each round.
#[derive(Default)]
pub(crate) struct Samples(BTreeMap<(&'static Subject, String), Vec<f64>>);

fn shown(value: f64) -> String {
    format!("{value:.0$}", if value < 100.0 { 2 } else { 0 })
}

fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values: Vec<f64> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// The machine's speed drifts, so each value is compared with the one from its own round.
fn ratio(values: &[f64], bases: &[f64]) -> f64 {
    median(values.iter().zip(bases).map(|(value, base)| value / base))
}

fn shown_median(values: &[f64]) -> String {
    shown(median(values.iter().copied()))
}

impl Samples {
    pub(crate) fn add(&mut self, subject: &'static Subject, name: &str, value: f64) {
        self.0.entry((subject, name.into())).or_default().push(value);
    }

    /// For a round that measures the same thing many times.
    pub(crate) fn add_median(
        &mut self,
        subject: &'static Subject,
        name: &str,
        values: impl IntoIterator<Item = f64>,
    ) {
        self.add(subject, name, median(values));
    }

    fn values(&self, subject: &'static Subject, name: &str) -> Option<&[f64]> {
        self.0.get(&(subject, name.into())).map(Vec::as_slice)
    }

    /// This build's figure, and its ratio to each other subject's.
    pub(crate) fn print(&self, name: &str) {
        let ours = self.values(&Subject::ThisBuild, name).unwrap();
        let others = subject::all()[1..].iter().filter_map(|other| {
            let (theirs, label) = (self.values(other, name)?, other.label());
            Some(match other {
                Subject::OtherBuild(_) => {
                    format!("; {:.2} × {label} ({})", ratio(ours, theirs), shown_median(theirs))
                }
                _ => format!("; {label} has {:.2} × that ({})", ratio(theirs, ours), shown_median(theirs)),
            })
        });
        println!("  {name}: {}{}", shown_median(ours), others.collect::<String>());
    }

    /// The ratio of two figures, for each subject that has both.
    pub(crate) fn print_ratio(&self, name: &str, base: &str) {
        for subject in subject::all() {
            if let Some((values, bases)) = self.values(subject, name).zip(self.values(subject, base)) {
                let (value, against, label) = (shown_median(values), shown_median(bases), subject.label());
                println!("  {:5.2} × {name} ({value}) : {base} ({against}), {label}", ratio(values, bases));
            }
        }
    }
}
