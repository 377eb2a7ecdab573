//! Interleaves runs, and prints their medians.

use std::collections::BTreeMap;

use crate::subject::{self, Subject};

const ROUNDS: usize = 5;

/// Each subject in turn with its place among them, several times over. They take turns to go first.
pub fn rounds() -> impl Iterator<Item = (usize, &'static Subject)> {
    let subjects = subject::all();
    let places = (0..ROUNDS).flat_map(|round| (0..subjects.len()).map(move |turn| round + turn));
    places.map(|place| (place % subjects.len(), &subjects[place % subjects.len()]))
}

/// The same for features that another build may lack.
pub fn own_rounds() -> impl Iterator<Item = &'static Subject> {
    rounds().map(|(_, subject)| subject).filter(|subject| !matches!(subject, Subject::OtherBuild(_)))
}

/// Measurements by subject and name, one from each round.
#[derive(Default)]
pub struct Samples(BTreeMap<(&'static Subject, String), Vec<f64>>);

fn shown(value: f64) -> String {
    format!("{value:.0$}", if value < 100.0 { 2 } else { 0 })
}

impl Samples {
    pub fn add(&mut self, subject: &'static Subject, name: &str, value: f64) {
        self.0.entry((subject, name.into())).or_default().push(value);
    }

    fn median(&self, subject: &'static Subject, name: &str) -> Option<f64> {
        let mut values = self.0.get(&(subject, name.into()))?.clone();
        values.sort_by(f64::total_cmp);
        Some(values[values.len() / 2])
    }

    /// This build's figure, and its ratio to each other subject's.
    pub fn print(&self, name: &str) {
        let ours = self.median(&Subject::ThisBuild, name).unwrap();
        let others = subject::all()[1..].iter().filter_map(|other| {
            let theirs = self.median(other, name)?;
            Some(match other {
                Subject::OtherBuild(_) => {
                    format!("; {:.2} × {} ({})", ours / theirs, other.label(), shown(theirs))
                }
                _ => format!("; {} has {:.2} × that ({})", other.label(), theirs / ours, shown(theirs)),
            })
        });
        println!("  {name}: {}{}", shown(ours), others.collect::<String>());
    }

    /// The ratio of two figures, for each subject that has both.
    pub fn print_ratio(&self, name: &str, base: &str) {
        for subject in subject::all() {
            if let Some((value, against)) = self.median(subject, name).zip(self.median(subject, base)) {
                let (ratio, label) = (value / against, subject.label());
                println!("  {ratio:5.2} × {name} ({}) : {base} ({}), {label}", shown(value), shown(against));
            }
        }
    }
}
