//! What a platform team asks for: credentials for an app, pagers, and configuration under review.

mod auth;
mod chats;
mod review;
