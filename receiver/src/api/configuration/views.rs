//! Makes the API's views of endpoints and destinations.

use actix_web::HttpRequest;
use hookshelf_base::Time;
use hookshelf_core::api::{DestinationView, EndpointView, RecentAttempts};
use hookshelf_core::model::{
    Concurrency, Counts, DEFAULT_DESTINATION, Destination, DestinationKind, DestinationState, Endpoint,
    EndpointId, EndpointKey, ForwarderLimits, Role, Route,
};
use hookshelf_core::rules::catch_up::CatchUp;
use hookshelf_core::rules::masks::Masks;
use hookshelf_process::clock;
use hookshelf_store::Reader;

use crate::access::{Call, policy};
use crate::api::input::ResourceId;
use crate::error::ApiError;
use crate::origin::{headers_of, ingest_base_url};

/// What a view needs besides the database.
#[derive(Clone)]
pub(crate) struct ViewMaker {
    base_url: String,
    body_limit: Option<usize>,
    role: Role,
    /// Empty in a view of settings alone.
    limits: Vec<ForwarderLimits>,
}

impl ViewMaker {
    pub(crate) fn new(call: &Call, request: &HttpRequest) -> Self {
        Self {
            base_url: ingest_base_url(call, &headers_of(request)),
            body_limit: call.settings.max_body_bytes,
            role: call.role(),
            limits: Vec::new(),
        }
    }

    pub(crate) fn with_limits(&self, reader: Reader<'_>) -> Result<Self, ApiError> {
        Ok(Self { limits: reader.forwarder_limits(clock::now())?, ..self.clone() })
    }

    pub(crate) fn read(&self, reader: Reader<'_>, id: EndpointId) -> Result<EndpointView, ApiError> {
        let route = reader.route_of(reader.endpoint(id)?.ok_or_else(EndpointId::unknown)?)?;
        let counts = reader.counts(route.endpoint.key)?;
        // Only here, since a list would have to read bodies of every endpoint.
        let settings = &route.endpoint.settings;
        let recent = if settings.has_own_selectors() && self.role == Role::Admin {
            reader.preview_selectors(&route.endpoint)?
        } else {
            Vec::new()
        };
        let warnings = settings.selector_warnings(&recent);
        let catch_up = reader.catch_ups(&[route.endpoint.key])?.into_values().next();
        let health = reader.health_of(std::slice::from_ref(&route), clock::now())?.pop().unwrap_or_default();
        let mut view =
            EndpointView { health, ..self.with_limits(reader)?.view_with(route, counts, catch_up) };
        view.warnings.extend(warnings);
        Ok(view)
    }

    pub(crate) fn read_all(
        &self,
        reader: Reader<'_>,
        endpoints: Vec<Endpoint>,
    ) -> Result<Vec<EndpointView>, ApiError> {
        let keys: Vec<EndpointKey> = endpoints.iter().map(|endpoint| endpoint.key).collect();
        let (routes, mut catch_ups) = (reader.routes_of(endpoints)?, reader.catch_ups(&keys)?);
        let states = reader.counts_of(&keys)?.into_iter().zip(reader.health_of(&routes, clock::now())?);
        let maker = self.with_limits(reader)?;
        let views = routes.into_iter().zip(states).map(|(route, (counts, health))| {
            let catch_up = catch_ups.remove(&route.endpoint.key);
            EndpointView { health, ..maker.view_with(route, counts, catch_up) }
        });
        Ok(views.collect())
    }

    /// Of the settings alone.
    pub(crate) fn view(&self, route: Route) -> EndpointView {
        self.view_with(route, Counts::default(), None)
    }

    fn view_with(&self, route: Route, counts: Counts, catch_up: Option<CatchUp>) -> EndpointView {
        let (set_aside, warnings) = (route.set_aside().map(str::to_owned), route.warnings(self.body_limit));
        let (respond_from, label, views) =
            (route.respond_from(), route.endpoint.label(), self.destinations(&route));
        let Route { endpoint: Endpoint { id, created_at, settings, .. }, destinations } = route;
        let default = destinations.iter().find(|destination| destination.is_default()).map(|it| &it.settings);
        let shorthand = default.unwrap_or(&settings.for_default);
        let mut view = EndpointView {
            id,
            url: format!("{}/in/{id}", self.base_url),

            has_secret: settings.secret.is_some(),
            can_resign: settings.verifier().is_some_and(|verifier| verifier.can_resign()),
            has_previous_secret: settings.previous_secret.is_some(),
            has_verify_token: settings.verify_token.is_some(),
            signing: shorthand.signing,
            hold_when_down: shorthand.hold_when_down,
            has_signing_secret: shorthand.signing_secret.is_some(),
            forward_url: views
                .iter()
                .find(|it| it.name == DEFAULT_DESTINATION)
                .and_then(|it| it.settings.url.clone()),
            alias: label.is_alias().then_some(label),
            counts,
            health: Default::default(),
            created_at,
            respond_from,
            catch_up: catch_up.map(|state| state.shown),
            warnings: set_aside.iter().cloned().chain(warnings).collect(),
            set_aside,
            destinations: views,
            can_reveal_secret: settings.can_reveal_secret,
            settings,
        };
        policy::hide_from(self.role, label, &mut view);
        view
    }

    pub(crate) fn destinations(&self, route: &Route) -> Vec<DestinationView> {
        let quotes_app =
            self.role != Role::Admin && route.destinations.iter().any(|it| it.last_error.is_some());
        let masks = if quotes_app { Masks::below_admin(None, route) } else { Masks::default() };
        let view = |destination: &Destination| {
            let mut view = destination_view(destination.clone(), &route.endpoint, &self.limits);
            policy::hide_destination_from(self.role, &masks, &mut view);
            view
        };
        route.destinations.iter().map(view).collect()
    }

    /// For the audit log, which only admins read.
    pub(crate) fn unmasked(&self) -> Self {
        Self { role: Role::Admin, ..self.clone() }
    }
}

fn destination_view(
    destination: Destination,
    endpoint: &Endpoint,
    limits: &[ForwarderLimits],
) -> DestinationView {
    let (state, concurrency) = (destination.state(), Concurrency::of(&destination, limits));
    let replays_by_itself = destination.settings.replays_by_itself(&endpoint.settings);
    let Destination { id, name, kind, pending, activity, last_error, settings, set_aside, .. } = destination;
    let (delivered, attempts) = activity.recent_success();
    DestinationView {
        id,
        endpoint_id: endpoint.id,
        name: name.unwrap_or_default(),
        kind,
        has_signing_secret: settings.signing_secret.is_some(),
        has_previous_signing_secret: settings.previous_signing_secret.is_some(),
        replays_by_itself,
        state,
        next_probe_at: (state == DestinationState::Down).then_some(activity.next_probe_at),
        pending,
        concurrency,
        recent: RecentAttempts { attempts, delivered },
        last_error,
        last_seen_at: Some(activity.last_seen_at).filter(|at| *at != Time::default()),
        online: (kind == DestinationKind::Pull).then(|| activity.online_until > clock::now()),
        owner: settings.owner.clone(),
        settings,
        set_aside,
    }
}
