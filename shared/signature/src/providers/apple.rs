//! App Store Server Notifications, version 2: the event is a token that carries its own certificates.

use hookshelf_base::{Invalid, Time};
use jsonwebtoken::Algorithm;
use serde_json::Value;
use x509_cert::spki::ObjectIdentifier;

use crate::certificate::Certificate;
use crate::hash::{Alphabet, sha256_hex};
use crate::jwt::{Jwt, Token};
use crate::key::{Key, KeyForm};
use crate::scheme::Scheme;
use crate::source::Source::{Body, Rule};
use crate::{Provider, Request, SchemeSettings, Setting, SettingKind, Verifier};

/// The SHA-256 of Apple Root CA - G3, which holds until 2039. A notification carries the certificate itself.
const APPLE_ROOT: &str = "63343abfb89a6a03ebb57e9b3f5fa7be7c4f5c756f3017b3a8c488c3653e9179";
/// The root also issues certificates to developers, and only these marks set the App Store's apart.
const LEAF_MARK: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.2.840.113635.100.6.11.1");
const INTERMEDIATE_MARK: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.2.840.113635.100.6.2.1");
const CLAIMS: Jwt = Jwt::signed_with(&[Algorithm::ES256]);

pub(crate) const APPLE: Provider = Provider {
    aliases: &["apple", "app-store"],
    secret_hint: "It has no secret. Give the app's bundle id, and choose version 2 notifications.",
    settings: &[
        Setting::required("bundleId", "Bundle ID", "Such as com.example.app."),
        Setting::optional("environment", "Environment", "Leave it out to take both Production and Sandbox.")
            .one_of(&["Production", "Sandbox"]),
        Setting::optional(
            "appAppleId",
            "Apple ID of the app",
            "If it is given, an event from production must have it. It is under App Information.",
        )
        .of_kind(SettingKind::Number),
        Setting::optional("rootCertificate", "Root certificate", "In PEM, in place of Apple Root CA - G3.")
            .of_kind(SettingKind::Pem),
    ],
    check_own_settings: Some(check_settings),
    event_id: Rule(|request| token(request)?.text("notificationUUID").map(String::from)),
    event_type: Rule(|request| token(request)?.text("notificationType").map(String::from)),
    is_for_user: Some(|settings, request| is_for_app(settings, request) == Some(true)),
    sender_key: Some(leaf_key),
    ..Provider::new(
        "apple-app-store",
        "Apple App Store",
        Scheme::jwt_in("", &CLAIMS).found_in(Body("signedPayload")).keyed_with(KeyForm::NoSecret),
    )
};

fn check_settings(settings: &SchemeSettings) -> Result<(), Invalid> {
    match settings.root_certificate.as_deref().map(Certificate::from_pem) {
        Some(None) => Err(Invalid::new("scheme.rootCertificate", "must be a certificate in PEM")),
        _ => Ok(()),
    }
}

fn token(request: &Request<'_>) -> Option<Token> {
    Token::read(request.field("signedPayload")?.as_bytes())
}

fn is_for_app(settings: &SchemeSettings, request: &Request<'_>) -> Option<bool> {
    let claims = token(request)?.claims;
    let (place, app) = ["data", "summary", "externalPurchaseToken", "appData"]
        .into_iter()
        .find_map(|name| Some((name, claims.get(name).filter(|app| app.is_object())?)))?;
    let environment = match (place, app["externalPurchaseId"].as_str()) {
        ("externalPurchaseToken", Some(id)) if id.starts_with("SANDBOX") => "Sandbox",
        ("externalPurchaseToken", _) => "Production",
        _ => app["environment"].as_str()?,
    };
    Some(
        app["bundleId"] == settings.bundle_id.as_deref()?
            && settings.environment.as_ref().is_none_or(|own| own.eq_ignore_ascii_case(environment))
            && (environment != "Production"
                || settings.app_apple_id.is_none_or(|own| app["appAppleId"] == own)),
    )
}

fn leaf_key(verifier: &Verifier<'_>, request: &Request<'_>, now: Time) -> Option<Key> {
    let Token { header, claims } = token(request)?;
    let [leaf, intermediate, offered_root] = <[String; 3]>::try_from(header.x5c?).ok()?;
    let read = |text: String| Certificate::from_der(Alphabet::Base64.decode(text.as_bytes())?);
    let root = match &verifier.settings().root_certificate {
        Some(pem) => Certificate::from_pem(pem)?,
        None => read(offered_root).filter(|root| sha256_hex(root.der()) == APPLE_ROOT)?,
    };
    let (leaf, intermediate) = (read(leaf)?, read(intermediate)?);
    let signed_at =
        claims.get("signedDate").and_then(Value::as_f64).map_or(now, |millis| Time(millis as i64));
    let is_marked = leaf.has_extension(LEAF_MARK) && intermediate.has_extension(INTERMEDIATE_MARK);
    (is_marked && leaf.chains_to(&intermediate, &root, signed_at)).then(|| leaf.elliptic_token_key())
}
