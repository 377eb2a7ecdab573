//! Calls an outside service, such as a provider's API, and reads its whole response.

use std::io;
use std::time::Duration;

use awc::http::Method;
use bytes::Bytes;
use hookshelf_base::{Headers, Secret};
use hookshelf_core::model::{DestinationUrl, Target, Tls};
use hookshelf_process::settings::Egress;
use tokio::time::timeout;

use super::Client;

/// For [`fetch`].
const PATIENCE: Duration = Duration::from_secs(3);
const LARGEST_DOCUMENT: usize = 64 << 10;

/// For [`exchange`].
const LARGEST_EXCHANGED: usize = 1 << 20;

pub struct Call<'a> {
    pub method: &'a str,
    pub url: &'a str,
    pub headers: Headers,
    pub body: Bytes,
    pub patience: Duration,
    /// Of the response's body.
    pub most_bytes: usize,
}

pub struct Response {
    pub status: u16,
    pub headers: Headers,
    pub body: Bytes,
}

impl<'a> Call<'a> {
    /// A POST of these fields.
    pub(super) fn form(url: &'a str, fields: &[(&str, &str)], patience: Duration, most_bytes: usize) -> Self {
        let body = form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish().into();
        let headers = Headers::from_iter([("content-type", "application/x-www-form-urlencoded")]);
        Self { method: "POST", url, headers, body, patience, most_bytes }
    }
}

impl Response {
    pub fn is_success(&self) -> bool {
        (200..300).contains(&self.status)
    }
}

impl Client {
    /// It follows no redirect. The error quotes neither the request nor the response.
    pub async fn call(
        &self,
        Call { method, url, headers, body, patience, most_bytes }: Call<'_>,
    ) -> Result<Response, String> {
        let exchange = async {
            let url = DestinationUrl::parse(url).map_err(|problem| format!("its URL {problem}"))?;
            let method = Method::from_bytes(method.as_bytes()).map_err(|error| error.to_string())?;
            let is_bodyless = body.is_empty() && method.is_safe();
            let request = self.request(method, &url, &url.request_target(&Target(String::new())));
            let request =
                headers.iter().fold(request.insert_header(("user-agent", "hookshelf")), |request, header| {
                    request.insert_header(header)
                });
            let sending =
                if is_bodyless { request.send_body(awc::body::None::new()) } else { request.send_body(body) };
            let mut response = sending.await.map_err(|error| Client::cause(&error))?;
            let body = response.body().limit(most_bytes).await;
            Ok(Response {
                status: response.status().as_u16(),
                headers: response.headers().iter().collect(),
                body: body
                    .map_err(|_| format!("the response broke off, or is over {most_bytes} bytes long"))?,
            })
        };
        let late = |_| Err(format!("no response came within {} seconds", patience.as_secs()));
        timeout(patience, exchange).await.unwrap_or_else(late)
    }
}

/// Reads a small document, such as the key that signed a request: by a GET, or a POST of this JSON.
pub async fn fetch(egress: &Egress, url: &str, post: Option<&Secret>) -> Result<String, String> {
    let url = DestinationUrl::parse(url).map_err(|_| "its URL cannot be called")?.without_credentials();
    let call = Call {
        method: if post.is_some() { "POST" } else { "GET" },
        url: &url.to_string(),
        headers: post.map(|_| ("content-type", "application/json")).into_iter().collect(),
        body: post.map_or(String::new(), |json| json.expose().into()).into(),
        patience: PATIENCE,
        most_bytes: LARGEST_DOCUMENT,
    };
    let response = Client::new(egress.clone(), Tls::default()).call(call).await?;
    if !response.is_success() {
        return Err(format!("the response has the status {}", response.status));
    }
    Ok(String::from_utf8_lossy(&response.body).into_owned())
}

/// Sends a request that another crate has made, to a service that the operator chose. So the proxy applies, and the
/// egress rules do not.
pub async fn exchange(
    egress: &Egress,
    request: http::Request<Bytes>,
    patience: Duration,
) -> io::Result<http::Response<Bytes>> {
    let (head, body) = request.into_parts();
    let (method, url, headers) = (head.method.as_str(), &head.uri.to_string(), head.headers.iter().collect());
    let call = Call { method, url, headers, body, patience, most_bytes: LARGEST_EXCHANGED };
    let response =
        Client::new(egress.without_rules(), Tls::default()).call(call).await.map_err(io::Error::other)?;
    let head = http::Response::builder().status(response.status);
    let head = response.headers.iter().fold(head, |head, (name, value)| head.header(name, value));
    head.body(response.body).map_err(io::Error::other)
}
