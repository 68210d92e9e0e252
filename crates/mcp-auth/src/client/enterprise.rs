//! Enterprise-managed authorization: the company's identity provider vouches for a user who is already signed in.

use std::fmt;
use std::sync::Arc;

use mcp_core::BoxError;

use super::grant::{Errand, Supplier, supply, with_scopes};
use super::record::{issued_token, member};
use crate::address::{AddressPolicy, parse_setting};
use crate::fetch::Fetcher;
use crate::form::Form;
use crate::issuer::Issuer;
use crate::{AuthError, ClientIdentity, Secret};

const ID_JAG: &str = "urn:ietf:params:oauth:token-type:id-jag";

/// The identity provider at which the user signed in to this application.
///
/// See [`OAuth::enterprise`](crate::OAuth::enterprise).
#[derive(Clone)]
pub struct IdentityProvider {
    issuer: String,
    client: ClientIdentity,
    assertion: Supplier,
    assertion_type: &'static str,
}

impl IdentityProvider {
    /// The provider `issuer`, which knows this application as `client`. `id_token` gives the user's current ID token.
    pub fn new<F>(
        issuer: impl Into<String>,
        client: ClientIdentity,
        id_token: impl Fn() -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<String, BoxError>> + Send + 'static,
    {
        let assertion: Supplier = Arc::new(move |_| Box::pin(id_token()));
        Self { issuer: issuer.into(), client, assertion, assertion_type: "urn:ietf:params:oauth:token-type:id_token" }
    }

    /// Says that the callback gives a SAML 2 assertion instead.
    pub fn saml(mut self) -> Self {
        self.assertion_type = "urn:ietf:params:oauth:token-type:saml2";
        self
    }

    /// Trades the user's assertion for a grant that the MCP server's authorization server takes (RFC 8693).
    pub(super) async fn exchange(&self, errand: &Errand<'_>, scopes: &[String]) -> Result<Secret, AuthError> {
        let Errand { settings, authority, .. } = errand;
        let fetcher =
            Fetcher::new(AddressPolicy::new(&parse_setting("issuer", &self.issuer)?).trusting(&settings.trusted)?);
        let provider = Issuer::discover(&fetcher, &self.issuer).await?;
        let url = provider.endpoint(&fetcher, "token_endpoint")?;
        let form = Form::default()
            .field("grant_type", "urn:ietf:params:oauth:grant-type:token-exchange")
            .field("requested_token_type", ID_JAG)
            .field("audience", &authority.issuer.id)
            .field("resource", authority.resource_parameter(settings).unwrap_or(&authority.resource.id))
            .field("subject_token_type", self.assertion_type)
            .secret("subject_token", &supply(&self.assertion, &self.issuer).await?);
        let form = self.client.authenticate(with_scopes(form, scopes), &provider)?;
        let reply = form.post(&fetcher, &url).await?;
        let answer = form.read(&url, &reply)?;
        // Anything else could be a token for the provider itself, which must not be passed on.
        if member(&answer, "issued_token_type") != Some(ID_JAG) {
            return Err(reply.unexpected(&url, "an identity assertion grant"));
        }
        issued_token(&answer)
    }
}

impl fmt::Debug for IdentityProvider {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("IdentityProvider").field("issuer", &self.issuer).finish_non_exhaustive()
    }
}
