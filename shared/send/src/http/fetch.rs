//! Reads a small document from a provider, such as the key that signed a request.

use std::time::Duration;

use awc::http::Method;
use awc::http::header::{CONTENT_TYPE, USER_AGENT};
use hookshelf_base::Secret;
use hookshelf_core::model::{DestinationUrl, Tls};
use hookshelf_process::settings::Egress;
use tokio::time::timeout;

use super::Client;

const PATIENCE: Duration = Duration::from_secs(3);
const LARGEST_DOCUMENT: usize = 64 << 10;

/// A GET, or a POST of this JSON. It follows no redirect. The error quotes neither the request nor the response.
pub async fn fetch(egress: &Egress, url: &str, post: Option<&Secret>) -> Result<String, String> {
    let exchange = async {
        let whole = url::Url::parse(url).map_err(|error| error.to_string())?;
        let origin = DestinationUrl::parse(&whole.origin().ascii_serialization())
            .map_err(|_| "its URL cannot be called")?;
        let method = if post.is_some() { Method::POST } else { Method::GET };
        let request = Client::new(egress.clone(), Tls::default())
            .request(method, &origin, &whole[url::Position::BeforePath..])
            .insert_header((USER_AGENT, "hookshelf"));
        let sending = match post {
            Some(json) => {
                request.insert_header((CONTENT_TYPE, "application/json")).send_body(json.expose().to_owned())
            }
            None => request.send_body(awc::body::None::new()),
        };
        let mut response = sending.await.map_err(|error| Client::cause(&error))?;
        if !response.status().is_success() {
            return Err(format!("the response has the status {}", response.status().as_u16()));
        }
        let body = response.body().limit(LARGEST_DOCUMENT).await;
        let body =
            body.map_err(|_| format!("the response broke off, or is over {LARGEST_DOCUMENT} bytes long"))?;
        Ok(String::from_utf8_lossy(&body).into_owned())
    };
    timeout(PATIENCE, exchange)
        .await
        .unwrap_or_else(|_| Err(format!("no response came within {} seconds", PATIENCE.as_secs())))
}
