//! Orders one certificate from an ACME authority, by the TLS-ALPN-01 challenge, which needs no port but 443.

use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use actix_web::rt;
use hookshelf_process::settings::Egress;
use hookshelf_send::http::exchange;
use http_body_util::BodyExt;
use instant_acme::{
    Account, AuthorizationStatus, BodyWrapper, BytesResponse, ChallengeType, Error, HttpClient, Identifier,
    NewAccount, NewOrder, Order, OrderStatus, RetryPolicy,
};
use rcgen::{CertificateParams, CustomExtension, DistinguishedName, KeyPair};
use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::sign::CertifiedKey;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Certificate, provider};

const PATIENCE: Duration = Duration::from_secs(20);
const POLLING: RetryPolicy = RetryPolicy::new().backoff(1.5).timeout(Duration::from_secs(60));

pub(super) struct Authority {
    pub egress: Egress,
    pub directory: String,
    pub domain: String,
}

/// As PEM text.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Issued {
    pub chain: String,
    pub key: String,
}

impl Issued {
    pub(super) fn certificate(&self) -> Result<Certificate, String> {
        Certificate::from_pem(self.chain.as_bytes(), self.key.as_bytes())
    }
}

#[derive(Clone)]
pub(super) enum Failure {
    /// Nothing was tried that counts against the authority's limits.
    Outage(String),
    Refusal(String),
}

struct OurClient(Egress);

impl HttpClient for OurClient {
    fn request(
        &self,
        request: http::Request<BodyWrapper<bytes::Bytes>>,
    ) -> Pin<Box<dyn Future<Output = Result<BytesResponse, Error>> + Send>> {
        let egress = self.0.clone();
        // Our client's futures stay on their thread. The handle of a task need not.
        let task = rt::spawn(async move {
            let (head, body) = request.into_parts();
            let Ok(body) = body.collect().await;
            exchange(&egress, http::Request::from_parts(head, body.to_bytes()), PATIENCE).await
        });
        Box::pin(async move {
            let (parts, body) = task.await.map_err(other)?.map_err(other)?.into_parts();
            Ok(BytesResponse { parts, body: Box::new(body) })
        })
    }
}

fn other(error: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Error {
    Error::Other(error.into())
}

/// The certificate that answers a challenge.
pub(super) fn challenge_certificate(domain: &str, digest: &[u8]) -> Option<Arc<CertifiedKey>> {
    let (mut parameters, key) = (CertificateParams::new([domain.into()]).ok()?, KeyPair::generate().ok()?);
    parameters
        .custom_extensions
        .push(CustomExtension::new_acme_identifier(<&[u8; 32]>::try_from(digest).ok()?));
    let signer = provider()
        .key_provider
        .load_private_key(PrivatePkcs8KeyDer::from(key.serialize_der()).into())
        .ok()?;
    Some(CertifiedKey::new(vec![parameters.self_signed(&key).ok()?.into()], signer).into())
}

impl Authority {
    /// It makes an `account` if there is none. `publish` must have the HTTPS port answer the challenge with this digest.
    pub(super) async fn order(
        &self,
        account: &mut Option<Value>,
        publish: impl AsyncFn(Vec<u8>) -> Result<(), String>,
    ) -> Result<Issued, Failure> {
        let mut order = self.open(account).await.map_err(|error| match &error {
            Error::Api(problem)
                if problem.r#type.as_ref().is_some_and(|it| it.ends_with(":accountDoesNotExist")) =>
            {
                *account = None;
                Failure::Outage(
                    "The certificate authority has lost the account, so a new one is made.".into(),
                )
            }
            Error::Api(problem) if problem.status.is_none_or(|status| status < 500) => self.refusal(&error),
            _ => Failure::Outage(format!(
                "The certificate authority at {} cannot be used: {error}.",
                self.directory
            )),
        })?;
        self.complete(&mut order, publish).await.map_err(|error| self.refusal(&error))
    }

    fn refusal(&self, error: &Error) -> Failure {
        let domain = &self.domain;
        Failure::Refusal(format!(
            "The certificate authority gave no certificate for {domain}: {error}. Check that the name's DNS records lead to this \
             host, and that port 443 there reaches hookshelf with no proxy in between."
        ))
    }

    async fn open(&self, stored: &mut Option<Value>) -> Result<Order, Error> {
        let builder = Account::builder_with_http(Box::new(OurClient(self.egress.clone())));
        let account = match stored.as_ref().and_then(|stored| serde_json::from_str(&stored.to_string()).ok())
        {
            Some(credentials) => builder.from_credentials(credentials).await?,
            None => {
                let wanted =
                    NewAccount { contact: &[], terms_of_service_agreed: true, only_return_existing: false };
                let (account, credentials) = builder.create(&wanted, self.directory.clone(), None).await?;
                *stored = Some(serde_json::to_value(credentials)?);
                account
            }
        };
        account.new_order(&NewOrder::new(&[Identifier::Dns(self.domain.clone())])).await
    }

    async fn complete(
        &self,
        order: &mut Order,
        publish: impl AsyncFn(Vec<u8>) -> Result<(), String>,
    ) -> Result<Issued, Error> {
        let mut authorizations = order.authorizations();
        while let Some(mut authorization) = authorizations.next().await.transpose()? {
            if authorization.status == AuthorizationStatus::Pending {
                let mut challenge = authorization
                    .challenge(ChallengeType::TlsAlpn01)
                    .ok_or(Error::Unsupported("TLS-ALPN-01"))?;
                publish(challenge.key_authorization().digest().as_ref().into()).await.map_err(other)?;
                challenge.set_ready().await?;
            }
        }
        if order.poll_ready(&POLLING).await? != OrderStatus::Ready {
            return Err(why_invalid(order).await.unwrap_or(other("the order is invalid")));
        }
        let (mut parameters, key) = (
            CertificateParams::new([self.domain.clone()]).map_err(other)?,
            KeyPair::generate().map_err(other)?,
        );
        parameters.distinguished_name = DistinguishedName::new();
        order.finalize_csr(parameters.serialize_request(&key).map_err(other)?.der()).await?;
        let issued = Issued { chain: order.poll_certificate(&POLLING).await?, key: key.serialize_pem() };
        issued.certificate().map(|_| issued).map_err(other)
    }
}

/// The cause is with the challenge, and not with the order.
async fn why_invalid(order: &mut Order) -> Option<Error> {
    let mut authorizations = order.authorizations();
    let mut authorization = authorizations.next().await?.ok()?;
    authorization
        .refresh()
        .await
        .ok()?
        .challenges
        .iter()
        .find_map(|challenge| challenge.error.clone())
        .map(Error::Api)
}
