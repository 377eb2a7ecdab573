//! Explaining, recovering and renewing signatures.

mod diagnosis;
mod recovery;
mod signing;
