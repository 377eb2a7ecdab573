//! What someone gets who sets no option.

mod alerts;
mod auto_replay;
mod bodies;
mod mistakes;
mod repeats;
mod signing;
