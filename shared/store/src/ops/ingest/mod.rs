//! Takes requests in: as they arrive, or later, once a refused one verifies.

pub(crate) mod arrival;
mod catch_up;
pub(crate) mod events;
pub(crate) mod record;
pub(crate) mod recover;
pub(crate) mod room;
pub(crate) mod spooled;
