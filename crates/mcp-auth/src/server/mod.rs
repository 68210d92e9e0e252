//! Protects an HTTP endpoint as an OAuth resource server.

mod cache;
mod claims;
mod guard;
mod introspection;
mod jwt;
mod keys;
mod metadata;
mod verifier;

use std::fmt;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use axum::Router;
use http::request::Parts;
use mcp_core::json::JsonObject;
use mcp_core::server::Principal;
use mcp_http::server::{Authentication, Authenticator, Refusal, Site};

use self::guard::Guard;
use self::metadata::Addresses;
pub use self::verifier::{TokenError, TokenVerifier};
use crate::util::scope_list;
use crate::{AuthError, ClientIdentity};

/// Requires an access token of `issuer` on every request, and tells clients where to get one.
///
/// ```
/// # use mcp_auth::ResourceServer;
/// # use mcp_http::server::HttpOptions;
/// let options = HttpOptions::default()
///     .public_url("https://mcp.example.com/mcp")
///     .auth(ResourceServer::new("https://login.example.com"));
/// ```
///
/// Tokens must be meant for this server's URL. That URL is never taken from a request, whose sender could choose it.
#[must_use]
pub struct ResourceServer {
    settings: Settings,
    guard: OnceLock<Guard>,
}

type MetadataEditor = Arc<dyn Fn(&Parts, &mut JsonObject) + Send + Sync>;

#[derive(Clone, Default)]
struct Settings {
    issuers: Vec<String>,
    resource: Option<String>,
    audiences: Vec<String>,
    required_scopes: Vec<String>,
    suggested_scopes: Vec<String>,
    implications: Vec<(String, Vec<String>)>,
    /// A token's algorithm must be on each of these lists.
    algorithms: Vec<Vec<String>>,
    methods: Vec<Method>,
    cache_for: Option<Duration>,
    allow_anonymous: bool,
    trusted: Vec<String>,
    metadata_url: Option<String>,
    skip_root_metadata: bool,
    edit_metadata: Option<MetadataEditor>,
}

/// A way to judge tokens other than as JWTs.
#[derive(Clone)]
enum Method {
    Introspection(ClientIdentity),
    Custom(Arc<dyn TokenVerifier>),
}

impl ResourceServer {
    /// Takes JWTs signed with the keys that `issuer` publishes. Spell it exactly as its metadata does.
    pub fn new(issuer: impl Into<String>) -> Self {
        Self { settings: Settings::default(), guard: OnceLock::new() }.also_issuer(issuer)
    }

    /// Takes the tokens of another authorization server too.
    pub fn also_issuer(self, issuer: impl Into<String>) -> Self {
        self.with(|settings| settings.issuers.push(issuer.into()))
    }

    /// This server's URL, exactly as clients and tokens are to name it.
    ///
    /// The default is the endpoint's `public_url`, or else the loopback address that it listens on.
    pub fn resource(self, url: impl Into<String>) -> Self {
        self.with(|settings| settings.resource = Some(url.into()))
    }

    /// Also takes tokens with this `aud`, for an authorization server that has its own name for this server.
    pub fn audience(self, audience: impl Into<String>) -> Self {
        self.with(|settings| settings.audiences.push(audience.into()))
    }

    /// Requires `scope` of every token. Several may be given, or separated by spaces.
    pub fn scope(self, scope: &str) -> Self {
        self.with(|settings| settings.required_scopes.extend(scope_list([scope])))
    }

    /// Invites clients to ask for `scope` when they first sign in, rather than when they first need it.
    pub fn suggest_scope(self, scope: &str) -> Self {
        self.with(|settings| settings.suggested_scopes.extend(scope_list([scope])))
    }

    /// Treats a token that has the scope `broad` as having the space-separated scopes `narrow` too.
    pub fn scope_implies(self, broad: &str, narrow: &str) -> Self {
        self.with(|settings| settings.implications.push((broad.to_owned(), scope_list([narrow]))))
    }

    /// Takes only JWTs signed with these algorithms. The default is all of RS, PS, ES and EdDSA. A second call
    /// narrows the first.
    pub fn algorithms(self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.with(|settings| settings.algorithms.push(names.into_iter().map(Into::into).collect()))
    }

    /// Asks the issuer about each token (RFC 7662), as `identity`. This takes opaque tokens, and sees revocations.
    pub fn introspection(self, identity: ClientIdentity) -> Self {
        self.with(|settings| settings.methods.push(Method::Introspection(identity)))
    }

    /// Leaves it to `verifier` to judge tokens. A second verifier, or one beside introspection, is an error.
    pub fn verifier(self, verifier: impl TokenVerifier) -> Self {
        self.with(|settings| settings.methods.push(Method::Custom(Arc::new(verifier))))
    }

    /// How long a token that passed is taken without another check, though never past its expiry.
    ///
    /// The default is 5 minutes for a JWT, 30 seconds for introspection, and no time for your own verifier.
    pub fn cache_for(self, duration: Duration) -> Self {
        self.with(|settings| settings.cache_for = Some(duration))
    }

    /// Lets callers without a token use whatever has no scope or policy. They are asked to sign in for the rest.
    pub fn allow_anonymous(self) -> Self {
        self.with(|settings| settings.allow_anonymous = true)
    }

    /// Lets an issuer's metadata lead to this origin, even if it is less public than the issuer or is plain HTTP.
    pub fn trust(self, origin: impl Into<String>) -> Self {
        self.with(|settings| settings.trusted.push(origin.into()))
    }

    /// Names this URL in challenges, for a proxy that does not pass on the well-known paths. Its path is served too.
    pub fn metadata_url(self, url: impl Into<String>) -> Self {
        self.with(|settings| settings.metadata_url = Some(url.into()))
    }

    /// Leaves the root well-known path to another protected endpoint of the same router.
    pub fn skip_root_metadata(self) -> Self {
        self.with(|settings| settings.skip_root_metadata = true)
    }

    /// Lets `edit` change the metadata document for each request, as by adding `resource_name`.
    pub fn edit_metadata(self, edit: impl Fn(&Parts, &mut JsonObject) + Send + Sync + 'static) -> Self {
        self.with(|settings| settings.edit_metadata = Some(Arc::new(edit)))
    }

    fn with(mut self, change: impl FnOnce(&mut Settings)) -> Self {
        change(&mut self.settings);
        self
    }

    fn guard(&self, site: &Site) -> Result<&Guard, AuthError> {
        if let Some(guard) = self.guard.get() {
            return Ok(guard);
        }
        let guard = Guard::new(self.settings.clone(), Addresses::of(&self.settings, site)?)?;
        Ok(self.guard.get_or_init(|| guard))
    }

    fn mount(&self, site: &Site) -> Result<Router, AuthError> {
        let guard = self.guard(site)?;
        if guard.addresses != Addresses::of(&self.settings, site)? {
            return Err(AuthError::Setup("a `ResourceServer` guards one URL; give each its own clone".into()));
        }
        Ok(metadata::routes(&self.settings, &guard.addresses, site.path()))
    }
}

impl Authenticator for ResourceServer {
    fn authenticate<'a>(&'a self, request: &'a Parts, site: &'a Site) -> Authentication<'a> {
        match self.guard(site) {
            Ok(guard) => guard.authenticate(request),
            Err(error) => Authentication::Ready(Err(guard::unavailable(&error))),
        }
    }

    fn insufficient_scope(&self, request: &Parts, site: &Site, who: Option<&Principal>, scopes: &[&str]) -> Refusal {
        self.guard(site).map_or_else(|error| guard::unavailable(&error), |guard| guard.ask_for(request, who, scopes))
    }

    fn routes(&self, site: &Site) -> mcp_core::Result<Router> {
        self.mount(site).map_err(|error| mcp_core::Error::Setup(error.to_string()))
    }
}

impl Clone for ResourceServer {
    fn clone(&self) -> Self {
        Self { settings: self.settings.clone(), guard: OnceLock::new() }
    }
}

impl fmt::Debug for ResourceServer {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("ResourceServer").field("issuers", &self.settings.issuers).finish_non_exhaustive()
    }
}
