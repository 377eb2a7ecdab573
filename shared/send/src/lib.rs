//! Makes attempts: runs transforms in worker processes, and sends requests over HTTP.

pub mod http;
pub mod trace;
pub mod transform;
