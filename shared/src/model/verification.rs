//! The settings by which an endpoint verifies requests.

use super::{EndpointSettings, Invalid, Payload, Secret, Signing};
use crate::signature::{Provider, Request, SchemeSettings, Verifier};

const MAX_SECRET_BYTES: usize = 4096;

impl EndpointSettings {
    /// The verifier for this endpoint's requests, or `None` if it has no provider. While the endpoint is awaiting its
    /// secret, the verifier refuses every event.
    pub fn verifier(&self) -> Option<Verifier<'_>> {
        Some(Verifier {
            previous_secret: self.previous_secret.as_ref().map(Secret::expose),
            verify_token: self.verify_token.as_ref().map(Secret::expose),
            custom: self.scheme.as_ref(),
            scheme_settings: self.scheme_settings.as_deref(),
            tolerance_seconds: self.tolerance_seconds,
            ..Verifier::new(self.provider?, self.secret.as_ref().map_or("", Secret::expose))
        })
    }

    /// The API's `scheme`, secrets included.
    pub fn whole_scheme(&self) -> Option<SchemeSettings> {
        self.scheme.clone().map(SchemeSettings::from).or_else(|| self.scheme_settings.as_deref().cloned())
    }

    /// Those that are set, each with its field.
    pub(crate) fn secrets(&self) -> Vec<(&'static str, Secret)> {
        let mut scheme = self.whole_scheme().unwrap_or_default();
        let own = [
            ("secret", self.secret.clone()),
            ("previousSecret", self.previous_secret.clone()),
            ("verifyToken", self.verify_token.clone()),
            ("signingSecret", self.for_default.signing_secret.clone()),
        ];
        let all = own.into_iter().chain(scheme.secrets().map(|(field, secret)| (field, secret.take())));
        all.filter_map(|(field, secret)| Some((field, secret?))).collect()
    }

    /// A secret in it that is the mask keeps its present value.
    pub fn set_scheme(&mut self, scheme: Option<SchemeSettings>) -> Result<(), Invalid> {
        let is_needed = self.provider.is_none_or(Provider::is_custom);
        let mut scheme =
            scheme.map(SchemeSettings::trimmed).filter(|it| is_needed || *it != SchemeSettings::default());
        let mut present = self.whole_scheme().unwrap_or_default();
        for ((field, new), (_, old)) in
            scheme.iter_mut().flat_map(SchemeSettings::secrets).zip(present.secrets())
        {
            if new.as_ref().is_some_and(Secret::is_mask) {
                *new = Some(old.take().ok_or_else(|| Invalid::nothing_to_keep(field))?);
            }
        }
        self.scheme = scheme.as_ref().filter(|_| is_needed).and_then(SchemeSettings::as_custom);
        self.scheme_settings = scheme.filter(|_| self.scheme.is_none()).map(Box::new);
        Ok(())
    }

    /// Changes the provider. That clears the scheme, unless the provider stays the same or both are custom ones.
    pub fn set_provider(&mut self, provider: Option<&'static Provider>) {
        let shares_scheme =
            |(old, new): (&Provider, &Provider)| old.id == new.id || (old.is_custom() && new.is_custom());
        if !self.provider.zip(provider).is_some_and(shares_scheme) {
            (self.scheme, self.scheme_settings) = (None, None);
        }
        self.provider = provider;
    }

    /// Takes the secret that a handshake handed over.
    pub fn learn_secret(&mut self, secret: Secret) {
        (self.secret, self.awaiting_secret) = (Some(secret), false);
        self.can_reveal_secret = self.provider.is_some_and(Provider::wants_secret_back);
    }

    /// Marks an arriving request's secret headers and query parameter, so that they are never shown. It also records
    /// the event's scope, which tells apart different events that share an id, and the `url` that was called if the
    /// signature covers that.
    pub fn annotate(&self, payload: &mut Payload, url: &str) {
        if payload.is_sample() {
            payload.target.set_event_scope("sample");
        }
        let Some(verifier) = self.verifier() else { return };
        verifier.mark_secrets(&mut payload.headers);
        if let Some(parameter) = verifier.secret_parameter() {
            payload.target.mark_secret(parameter);
        }
        if let Some(scope) =
            verifier.event_scope(&Request::new(&payload.method, "", &payload.headers, &payload.body))
        {
            payload.target.set_event_scope(&scope);
        }
        if let Some(base) = url.strip_suffix(payload.target.as_sent()).filter(|_| verifier.signs_url()) {
            payload.target.set_signed_base(base);
        }
    }

    pub fn check_signing(&self, signing: Option<Signing>) -> Result<(), Invalid> {
        if signing == Some(Signing::Refresh) && !self.verifier().is_some_and(|verifier| verifier.can_resign())
        {
            let problem =
                "refresh needs a provider that signs the content with a shared secret; use original";
            return Err(Invalid::new("signing", problem));
        }
        Ok(())
    }

    pub fn check_verification(&self) -> Result<(), Invalid> {
        if self
            .verify_token
            .as_ref()
            .is_some_and(|token| !(1..=MAX_SECRET_BYTES).contains(&token.expose().len()))
        {
            return Err(Invalid::new("verifyToken", format!("must be 1 to {MAX_SECRET_BYTES} bytes long")));
        }
        let refuse = |field: &str, problem: &str| Err(Invalid::new(field, problem));
        let scheme = self.whole_scheme();
        match (self.provider, &self.secret) {
            (None, Some(_)) => {
                refuse("provider", "is needed with a secret. To turn verification off, remove the secret too")
            }
            (_, None) if self.previous_secret.is_some() => {
                refuse("previousSecret", "needs a provider and a secret")
            }
            (None, None) if scheme.is_some() => refuse("scheme", "needs a provider, such as hmac or token"),
            (provider, None) if self.awaiting_secret && !provider.is_some_and(Provider::needs_secret) => {
                refuse("awaitingSecret", "needs a provider that has a secret")
            }
            (None, None) => Ok(()),
            (Some(provider), None) if provider.needs_secret() && !self.awaiting_secret => {
                let problem = format!(
                    "is needed with a provider. If you do not have it yet, set awaitingSecret. To turn \
                     verification off, remove the provider too. Where to find the secret: {}",
                    provider.secret_hint
                );
                refuse("secret", &problem)
            }
            (Some(provider), _) => {
                for (field, secret) in [("secret", &self.secret), ("previousSecret", &self.previous_secret)] {
                    secret.as_ref().map_or(Ok(()), |secret| self.check_secret(field, secret))?;
                }
                provider.check_settings(scheme.as_ref())
            }
        }
    }

    /// Whether it can be a key of the endpoint's scheme.
    pub(super) fn check_secret(&self, field: &str, secret: &Secret) -> Result<(), Invalid> {
        let Some(verifier) = self.verifier() else { return Ok(()) };
        if secret.expose().len() > MAX_SECRET_BYTES {
            return Err(Invalid::new(field, format!("must be at most {MAX_SECRET_BYTES} bytes long")));
        }
        let with_hint =
            |problem| Invalid::new(field, format!("{problem}. {}", verifier.provider.secret_hint));
        verifier.check_secret(secret.expose()).map_err(with_hint)
    }

    pub(super) fn verification_warnings(&self) -> Vec<String> {
        let (id, scheme) =
            (self.provider.map_or("", |provider| provider.id), self.whole_scheme().unwrap_or_default());
        let mut warnings: Vec<&str> = Vec::new();
        match (id, self.verify_token.as_ref().or(scheme.verify_token.as_ref())) {
            ("meta", None) => warnings.push("Meta's handshake is refused until verifyToken is set."),
            ("strava", None) => {
                warnings.push("Strava's handshake is refused until scheme.verifyToken is set.")
            }
            ("meta" | "strava", Some(_)) | (_, None) => {}
            (_, Some(_)) => {
                warnings.push("verifyToken has no effect: only Meta's and Strava's handshakes have one.")
            }
        }
        if id == "wise" && scheme.subscription_id.is_none() {
            warnings
                .push("Events are refused and kept until scheme.subscriptionId is set. Recover them then.");
        }
        if self.tolerance_seconds.is_some() && !self.verifier().is_some_and(|verifier| verifier.signs_time())
        {
            warnings.push("toleranceSeconds has no effect: this endpoint checks no signed time.");
        }
        match self.provider.filter(|_| self.awaiting_secret).map(Provider::learns_secret) {
            Some(true) => {
                warnings.push("The next handshake sets the secret. Until then, events are refused and kept.")
            }
            Some(false) => {
                warnings.push("Events are refused and kept until the secret is set. Recover them then.")
            }
            None => {}
        }
        warnings.into_iter().map(String::from).collect()
    }
}
