//! As little HTTP as will do, since the benchmark shares its cores with what it measures.

use hookshelf_core::model::DeliveryId;
use memchr::memmem::find;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::runtime::{Builder, Runtime};

pub(crate) fn runtime() -> Runtime {
    Builder::new_current_thread().enable_all().build().unwrap()
}

/// Reads a request or a response into `buffer`, and gives the delivery that it names, if any. `None`
/// if the connection closed.
pub(crate) async fn read_message(
    stream: &mut (impl AsyncRead + Unpin),
    buffer: &mut Vec<u8>,
) -> Option<Option<DeliveryId>> {
    buffer.clear();
    loop {
        buffer.reserve(16 << 10);
        stream.read_buf(buffer).await.ok().filter(|read| *read > 0)?;
        let Some(head_length) = find(buffer, b"\r\n\r\n") else { continue };
        let head = str::from_utf8(&buffer[..head_length]).ok()?;
        let header = |wanted: &str| {
            let mut headers = head.lines().filter_map(|line| line.split_once(": "));
            headers.find(|(name, _)| name.eq_ignore_ascii_case(wanted)).map(|(_, value)| value)
        };
        let body_length: usize = header("content-length").map_or(Some(0), |length| length.parse().ok())?;
        if buffer.len() >= head_length + 4 + body_length {
            return Some(header("x-hookshelf-delivery").and_then(|id| id.parse().ok()));
        }
    }
}
