//! Takes deliveries to their destinations: claiming, settling, replaying and withdrawing.

pub(crate) mod attachments;
pub(crate) mod auto_replay;
pub(crate) mod bulk_replay;
pub(crate) mod claim;
pub(crate) mod destinations;
pub(crate) mod forwarding;
pub(crate) mod line_up;
pub(crate) mod places;
pub(crate) mod replay;
pub(crate) mod settle;
pub(crate) mod withdraw;
