//! Signs a client in when a server asks for it, and keeps it signed in.

mod challenge;
mod code_flow;
mod discovery;
mod dpop;
mod enterprise;
mod grant;
mod keeper;
mod loopback;
mod record;
mod registration;
mod session;
mod sign_in;
mod store;

use std::fmt;
use std::sync::{Arc, OnceLock};

use indexmap::IndexMap;
use mcp_core::BoxError;
use mcp_core::json::JsonObject;
use mcp_http::client::HttpTransport;
use serde_json::Value;

pub use self::enterprise::IdentityProvider;
use self::grant::Grant;
use self::session::Session;
pub use self::sign_in::SignIn;
pub use self::store::{FileTokenStore, MemoryTokenStore, StoreGuard, StoreKey, TokenStore};
use crate::util::scope_list;
use crate::{AuthError, ClientIdentity, Secret};

/// Parameters on which the flows' checks rest.
const RESERVED_PARAMETERS: [&str; 9] = [
    "client_id",
    "code_challenge",
    "code_challenge_method",
    "grant_type",
    "redirect_uri",
    "resource",
    "response_type",
    "scope",
    "state",
];

/// How a client gets tokens. Nothing happens until a server answers 401.
///
/// ```no_run
/// # use mcp_auth::OAuth;
/// # use mcp_core::client::Client;
/// # async fn example() -> mcp_core::Result<()> {
/// let server = OAuth::browser("Order agent").for_server("https://mcp.example.com/mcp")?;
/// let client = Client::builder("agent", "1.0.0").connect(server).await?;
/// # Ok(()) }
/// ```
///
/// It is an [`Authorizer`](mcp_http::client::Authorizer) for one server. A clone serves another, from the same store.
#[must_use]
pub struct OAuth {
    settings: Settings,
    session: OnceLock<Arc<Session>>,
}

type Chooser<T> = Arc<dyn Fn(&[String]) -> T + Send + Sync>;
type Observer = Arc<dyn Fn(&JsonObject) + Send + Sync>;

#[derive(Clone)]
struct Settings {
    grant: Grant,
    client_name: String,
    identity: Option<ClientIdentity>,
    metadata_document: Option<ClientIdentity>,
    client_metadata: JsonObject,
    registration_token: Option<Secret>,
    on_registered: Option<Observer>,
    issuer: Option<String>,
    /// The first issuer to accept an identity or credentials that the program supplied. Clones share it.
    first_issuer: Arc<OnceLock<String>>,
    select_issuer: Option<Chooser<Option<String>>>,
    default_scopes: Vec<String>,
    select_scopes: Option<Chooser<Vec<String>>>,
    resource: ResourceParameter,
    parameters: IndexMap<String, String>,
    store: Arc<dyn TokenStore>,
    account: String,
    trusted: Vec<String>,
    dpop: bool,
    assume_pkce: bool,
}

#[derive(Clone)]
enum ResourceParameter {
    Discovered,
    Fixed(String),
    Omitted,
}

impl OAuth {
    /// Has the user sign in with their browser. The consent page shows `client_name`.
    pub fn browser(client_name: impl Into<String>) -> Self {
        Self::interactive(client_name, SignIn::browser())
    }

    /// Has the user sign in, in the way of `sign_in`.
    pub fn interactive(client_name: impl Into<String>, sign_in: SignIn) -> Self {
        Self::new(Grant::Code(sign_in)).with(|settings| settings.client_name = client_name.into())
    }

    /// Acts for no user: the client proves its own identity.
    pub fn client_credentials(identity: ClientIdentity) -> Self {
        Self::new(Grant::ClientCredentials).identity(identity)
    }

    /// Trades the JWT that a platform gave this workload for a token (RFC 7523).
    ///
    /// `assertion` is given the [`issuer`](Self::issuer), which must be named, and is called for each new token.
    pub fn workload<F>(assertion: impl Fn(String) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<String, BoxError>> + Send + 'static,
    {
        Self::new(Grant::Workload(Arc::new(move |issuer| Box::pin(assertion(issuer)))))
    }

    /// Gets tokens without a prompt for a user who is signed in at `provider`.
    ///
    /// `identity` is this client at the MCP server's authorization server.
    pub fn enterprise(provider: IdentityProvider, identity: ClientIdentity) -> Self {
        Self::new(Grant::Enterprise(Box::new(provider))).identity(identity)
    }

    /// The transport to `url` that signs in this way.
    pub fn for_server(self, url: impl AsRef<str>) -> mcp_core::Result<HttpTransport> {
        self.settings.check()?;
        Ok(HttpTransport::new(url)?.authorizer(self))
    }

    /// Forgets the tokens and the registration that the store holds for the server at `url`.
    pub async fn sign_out(&self, url: impl AsRef<str>) -> mcp_core::Result<()> {
        let server = HttpTransport::new(url)?.url().clone();
        let own = self.session.get().filter(|session| session.server == server).cloned();
        Ok(own.unwrap_or_else(|| Session::new(self.settings.clone(), server)).sign_out().await?)
    }

    /// Is this pre-registered client, rather than one with a metadata document or one registered on the spot.
    pub fn identity(self, identity: ClientIdentity) -> Self {
        self.with(|settings| settings.identity = Some(identity))
    }

    /// Is the client that the document at the HTTPS `url` describes, where the authorization server reads those.
    pub fn client_metadata_document(self, url: impl Into<String>) -> Self {
        self.with(|settings| settings.metadata_document = Some(ClientIdentity::new(url)))
    }

    /// Sets a member of the dynamic registration request, such as `client_uri` or `application_type`.
    pub fn client_metadata(self, name: impl Into<String>, value: impl Into<Value>) -> Self {
        self.with(|settings| _ = settings.client_metadata.insert(name.into(), value.into()))
    }

    /// Presents this initial access token for dynamic registration.
    pub fn registration_token(self, token: impl Into<Secret>) -> Self {
        self.with(|settings| settings.registration_token = Some(token.into()))
    }

    /// Shows `observer` the answer to each dynamic registration. It may hold a client secret.
    pub fn on_registered(self, observer: impl Fn(&JsonObject) + Send + Sync + 'static) -> Self {
        self.with(|settings| settings.on_registered = Some(Arc::new(observer)))
    }

    /// Signs in only at this authorization server, whatever an MCP server names.
    ///
    /// A secret, a private key, a workload's JWT, an enterprise grant or a registration token is shown only to an
    /// issuer that the program has named: here, on the [identity](ClientIdentity::issuer), or with
    /// [`select_issuer`](Self::select_issuer).
    pub fn issuer(self, issuer: impl Into<String>) -> Self {
        self.with(|settings| settings.issuer = Some(issuer.into()))
    }

    /// Picks one of the server's authorization servers, or none. The default is the first. After an earlier call,
    /// `select` is offered only what that one picks.
    ///
    /// The pick is shown the program's credentials, as though it were the [`issuer`](Self::issuer).
    pub fn select_issuer(self, select: impl Fn(&[String]) -> Option<String> + Send + Sync + 'static) -> Self {
        self.with(|settings| {
            settings.select_issuer = Some(match settings.select_issuer.take() {
                Some(earlier) => Arc::new(move |offered| {
                    let picked = [earlier(offered)?];
                    select(&picked).filter(|issuer| picked.contains(issuer))
                }),
                None => Arc::new(select),
            });
        })
    }

    /// Asks for these scopes if neither the server's challenge nor its metadata names any.
    pub fn default_scopes(self, scopes: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        self.with(|settings| settings.default_scopes = scope_list(scopes))
    }

    /// Has the last word on the scopes: `select` is given those that would be asked for, which after an earlier
    /// call are those that it chose.
    pub fn select_scopes(self, select: impl Fn(&[String]) -> Vec<String> + Send + Sync + 'static) -> Self {
        self.with(|settings| {
            settings.select_scopes = Some(match settings.select_scopes.take() {
                Some(earlier) => Arc::new(move |scopes| select(&earlier(scopes))),
                None => Arc::new(select),
            });
        })
    }

    /// Sends exactly this as `resource`, rather than what the server's metadata says.
    pub fn resource(self, resource: impl Into<String>) -> Self {
        self.with(|settings| settings.resource = ResourceParameter::Fixed(resource.into()))
    }

    /// Sends no `resource`, for an authorization server that refuses it.
    pub fn omit_resource(self) -> Self {
        self.with(|settings| settings.resource = ResourceParameter::Omitted)
    }

    /// Adds a parameter, such as `audience` or `login_hint`, to the request that starts a grant.
    pub fn parameter(self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.with(|settings| _ = settings.parameters.insert(name.into(), value.into()))
    }

    /// Keeps tokens in `store`. The default is a [`MemoryTokenStore`].
    pub fn store(self, store: impl TokenStore) -> Self {
        self.with(|settings| settings.store = Arc::new(store))
    }

    /// Keeps this user's tokens apart from those of others in the same store.
    pub fn account(self, account: impl Into<String>) -> Self {
        self.with(|settings| settings.account = account.into())
    }

    /// Lets metadata lead to this origin, even if it is less public than the server or is plain HTTP.
    pub fn trust(self, origin: impl Into<String>) -> Self {
        self.with(|settings| settings.trusted.push(origin.into()))
    }

    /// Asks for tokens that are bound to a key (DPoP), also where the server does not require it.
    pub fn dpop(self) -> Self {
        self.with(|settings| settings.dpop = true)
    }

    /// Goes on with an authorization server that checks PKCE but does not say so in its metadata.
    pub fn assume_pkce(self) -> Self {
        self.with(|settings| settings.assume_pkce = true)
    }

    fn new(grant: Grant) -> Self {
        let settings = Settings {
            grant,
            client_name: String::new(),
            identity: None,
            metadata_document: None,
            client_metadata: JsonObject::new(),
            registration_token: None,
            on_registered: None,
            issuer: None,
            first_issuer: Arc::default(),
            select_issuer: None,
            default_scopes: Vec::new(),
            select_scopes: None,
            resource: ResourceParameter::Discovered,
            parameters: IndexMap::new(),
            store: Arc::new(MemoryTokenStore::new()),
            account: String::new(),
            trusted: Vec::new(),
            dpop: false,
            assume_pkce: false,
        };
        Self { settings, session: OnceLock::new() }
    }

    fn with(mut self, change: impl FnOnce(&mut Settings)) -> Self {
        change(&mut self.settings);
        self
    }
}

impl Settings {
    fn check(&self) -> Result<(), AuthError> {
        if let Some(issuer) = &self.issuer
            && let Some(other) = self.issuer_of_identity()
            && issuer.trim_end_matches('/') != other.trim_end_matches('/')
        {
            return Err(AuthError::Setup(format!("the issuer is {issuer}, but the identity belongs to {other}")));
        }
        match RESERVED_PARAMETERS.iter().find(|name| self.parameters.contains_key(**name)) {
            Some(name) => Err(AuthError::Setup(format!("`parameter` cannot set {name}, which the flow sets itself"))),
            None => Ok(()),
        }
    }

    fn named_issuer(&self) -> Option<&String> {
        self.issuer_of_identity().or(self.issuer.as_ref())
    }

    fn issuer_of_identity(&self) -> Option<&String> {
        self.identity.as_ref()?.issuer.as_ref()
    }

    /// Whether signing in shows the issuer something that the program supplied, and that a stranger must not get.
    fn has_credentials(&self) -> bool {
        self.identity.as_ref().is_some_and(ClientIdentity::is_confidential)
            || self.registration_token.is_some()
            || matches!(self.grant, Grant::Workload(_) | Grant::Enterprise(_))
    }
}

impl Clone for OAuth {
    fn clone(&self) -> Self {
        Self { settings: self.settings.clone(), session: OnceLock::new() }
    }
}

impl fmt::Debug for OAuth {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = formatter.debug_struct("OAuth");
        fields.field("grant", &self.settings.grant.name()).field("identity", &self.settings.identity);
        fields.finish_non_exhaustive()
    }
}
