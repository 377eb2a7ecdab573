//! The X.509 certificates in which some providers publish their keys.

use hookshelf_base::Time;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, UnixTime};
use x509_cert::der::Decode;
use x509_cert::der::oid::db::rfc4519::COMMON_NAME;
use x509_cert::spki::ObjectIdentifier;

use super::key::Key;

pub(super) struct Certificate {
    der: CertificateDer<'static>,
    fields: x509_cert::TbsCertificate,
}

impl Certificate {
    pub(crate) fn from_der(der: Vec<u8>) -> Option<Self> {
        Some(Self { fields: x509_cert::Certificate::from_der(&der).ok()?.tbs_certificate, der: der.into() })
    }

    /// The first one in the text.
    pub(crate) fn from_pem(text: &str) -> Option<Self> {
        Self::from_der(CertificateDer::from_pem_slice(text.as_bytes()).ok()?.to_vec())
    }

    pub(crate) fn der(&self) -> &[u8] {
        &self.der
    }

    pub(crate) fn rsa_key(&self) -> Option<Key> {
        Key::rsa(&self.fields.subject_public_key_info)
    }

    pub(crate) fn elliptic_token_key(&self) -> Key {
        let point = self.fields.subject_public_key_info.subject_public_key.raw_bytes();
        Key::Jwt(jsonwebtoken::DecodingKey::from_ec_der(point))
    }

    pub(crate) fn is_in_date(&self, at: Time) -> bool {
        let validity = self.fields.validity;
        (validity.not_before.to_unix_duration()..=validity.not_after.to_unix_duration())
            .contains(&at.since(Time(0)))
    }

    pub(crate) fn common_name(&self) -> Option<&str> {
        let mut attributes = self.fields.subject.0.iter().flat_map(|names| names.0.iter());
        str::from_utf8(attributes.find(|attribute| attribute.oid == COMMON_NAME)?.value.value()).ok()
    }

    pub(crate) fn has_extension(&self, id: ObjectIdentifier) -> bool {
        self.fields.extensions.iter().flatten().any(|extension| extension.extn_id == id)
    }

    /// Whether `root` issued `intermediate`, and that issued this one, with all three in date.
    pub(crate) fn chains_to(&self, intermediate: &Self, root: &Self, at: Time) -> bool {
        let (Ok(leaf), Ok(anchor)) =
            (webpki::EndEntityCert::try_from(&self.der), webpki::anchor_from_trusted_cert(&root.der))
        else {
            return false;
        };
        let (anchors, intermediates) = ([anchor], [intermediate.der.clone()]);
        let time = UnixTime::since_unix_epoch(at.since(Time(0)));
        // It asks for a purpose only of certificates that list their purposes, which these do not.
        let usage = webpki::KeyUsage::client_auth();
        let path = leaf.verify_for_usage(
            webpki::ALL_VERIFICATION_ALGS,
            &anchors,
            &intermediates,
            time,
            usage,
            None,
            None,
        );
        root.is_in_date(at) && path.is_ok_and(|path| path.intermediate_certificates().count() == 1)
    }
}
