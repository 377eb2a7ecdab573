//! Interleaves runs, and prints their medians.

use std::collections::BTreeMap;

pub const ROUNDS: usize = 5;

/// Measurements by name, one from each round.
#[derive(Default)]
pub struct Samples(BTreeMap<String, Vec<f64>>);

impl Samples {
    pub fn add(&mut self, name: &str, value: f64) {
        self.0.entry(name.into()).or_default().push(value);
    }

    pub fn median(&self, name: &str) -> f64 {
        let mut values = self.0[name].clone();
        values.sort_by(f64::total_cmp);
        values[values.len() / 2]
    }

    pub fn print_ratio(&self, name: &str, base: &str) {
        let (value, against) = (self.median(name), self.median(base));
        let digits = if value < 100.0 { 2 } else { 0 };
        println!("  {:5.2} × {name} ({value:.digits$}) : {base} ({against:.digits$})", value / against);
    }
}
