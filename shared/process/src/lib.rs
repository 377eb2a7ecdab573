//! What a process takes from its surroundings: its settings, the time, and the request to stop.

pub mod clock;
pub mod settings;
mod stop;

pub use stop::Stop;
