//! The settings by which an endpoint verifies requests.

use hookshelf_base::{Invalid, Secret, Signing, keep_masked};
use hookshelf_signature::{Provider, Request, SchemeSettings, Verifier};

use super::{EndpointSettings, Payload};

const MAX_SECRET_BYTES: usize = 4096;

impl EndpointSettings {
    /// The verifier for this endpoint's requests, or `None` if it has no provider. While the endpoint is awaiting its
    /// secret, the verifier refuses every event.
    pub fn verifier(&self) -> Option<Verifier<'_>> {
        Some(Verifier {
            previous_secret: self.previous_secret.as_ref().map(Secret::expose),
            verify_token: self.verify_token.as_ref().map(Secret::expose),
            scheme_settings: self.scheme.as_deref(),
            tolerance_seconds: self.tolerance_seconds,
            ..Verifier::new(self.provider?, self.secret.as_ref().map_or("", Secret::expose))
        })
    }

    pub(super) fn has_event_types(&self) -> bool {
        let is_given = |scheme: &SchemeSettings| {
            scheme.event_type_header.is_some() || scheme.event_type_pointer.is_some()
        };
        self.verifier().is_some_and(|verifier| verifier.has_event_types())
            || self.scheme.as_deref().is_some_and(is_given)
            || self.known_batch().is_some()
    }

    /// Those that are set, each with its field.
    pub fn secrets_mut(&mut self) -> Vec<(String, &mut Secret)> {
        let own = [
            ("secret", &mut self.secret),
            ("previousSecret", &mut self.previous_secret),
            ("verifyToken", &mut self.verify_token),
            ("signingSecret", &mut self.for_default.signing_secret),
        ];
        let of_api = self.provider_api.iter_mut().flat_map(|api| {
            [("providerApi.token", &mut api.token), ("providerApi.privateKey", &mut api.private_key)]
        });
        let all =
            own.into_iter().chain(of_api).chain(self.scheme.iter_mut().flat_map(|scheme| scheme.secrets()));
        all.filter_map(|(field, secret)| Some((field.into(), secret.as_mut()?))).collect()
    }

    pub fn secrets(&self) -> Vec<(String, Secret)> {
        self.clone().secrets_mut().into_iter().map(|(field, secret)| (field, secret.clone())).collect()
    }

    /// A secret in it that is the mask keeps its present value.
    pub fn set_scheme(&mut self, scheme: Option<SchemeSettings>) -> Result<(), Invalid> {
        let present = self.secrets();
        self.scheme = scheme.map(Box::new);
        self.tidy_scheme();
        keep_masked(self.secrets_mut(), &present)
    }

    pub(crate) fn tidy_scheme(&mut self) {
        self.scheme.iter_mut().for_each(|scheme| scheme.trim());
        let is_needed = self.provider.is_some_and(Provider::is_custom);
        self.scheme.take_if(|scheme| !is_needed && **scheme == SchemeSettings::default());
    }

    /// Changes the provider. That clears `providerApi` and the scheme, unless both are custom ones.
    pub fn set_provider(&mut self, provider: Option<&'static Provider>) {
        let shares_scheme =
            |(old, new): (&Provider, &Provider)| old.id == new.id || (old.is_custom() && new.is_custom());
        if self.provider.or(provider).is_some() && !self.provider.zip(provider).is_some_and(shares_scheme) {
            (self.scheme, self.provider_api) = (None, None);
        }
        self.provider = provider;
    }

    /// Takes the secret that a handshake handed over.
    pub fn learn_secret(&mut self, secret: Secret) {
        (self.secret, self.awaiting_secret) = (Some(secret), false);
        self.can_reveal_secret = self.provider.is_some_and(Provider::wants_secret_back);
    }

    /// Takes the secret that `connect` made or was given. A webhook that has the former one goes on verifying.
    pub fn connect_secret(&mut self, secret: Secret) {
        if self.secret.as_ref() != Some(&secret) {
            self.previous_secret = self.secret.replace(secret).or(self.previous_secret.take());
            (self.awaiting_secret, self.can_reveal_secret) = (false, true);
        }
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
        Signing::check_override(signing)?;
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
        let scheme = self.scheme.as_deref();
        match (self.provider, &self.secret) {
            (None, Some(_)) => {
                refuse("provider", "is needed with a secret. To turn verification off, remove the secret too")
            }
            (_, None) if self.previous_secret.is_some() => {
                refuse("previousSecret", "needs a provider and a secret")
            }
            (None, None) if scheme.is_some_and(|scheme| !scheme.has_only_event_fields()) => {
                refuse("scheme", "needs a provider, such as hmac or token")
            }
            (provider, None) if self.awaiting_secret && !provider.is_some_and(Provider::needs_secret) => {
                refuse("awaitingSecret", "needs a provider that has a secret")
            }
            (None, None) => scheme.map_or(Ok(()), |scheme| scheme.check_labels("Authorization")),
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
                provider.check_settings(scheme)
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
            (self.provider.map_or("", |provider| provider.id), self.scheme.clone().unwrap_or_default());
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
            Some(false) if self.provider_api.is_some() && id != "shopify" => {
                warnings.push("Events are refused and kept until `hookshelf connect` has set the secret.")
            }
            Some(false) => {
                warnings.push("Events are refused and kept until the secret is set. Recover them then.")
            }
            None => {}
        }
        warnings.into_iter().map(String::from).collect()
    }
}
