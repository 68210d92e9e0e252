//! The `auth/*` scenarios. A scenario only decides which credentials the client has.

use mcp::BoxError;
use mcp::auth::{ClientIdentity, IdentityProvider, OAuth, SignIn, SigningKey};
use mcp::http::client::reqwest;
use serde_json::Value;

/// The URL that the suite expects as a client id.
const METADATA_DOCUMENT: &str = "https://conformance-test.local/client-metadata.json";

pub(crate) fn oauth(scenario: &str, context: &Value) -> Result<OAuth, BoxError> {
    let given = |name: &str| context[name].as_str().map(str::to_owned).ok_or(format!("the context has no {name}"));
    let client = || given("client_id").map(ClientIdentity::new);
    let confidential = || Ok::<_, String>(client()?.secret(given("client_secret")?));
    Ok(match scenario {
        "auth/basic-cimd" => interactive().client_metadata_document(METADATA_DOCUMENT),
        "auth/pre-registration" => interactive().identity(confidential()?.issuer(given("issuer")?)),
        "auth/client-credentials-basic" => at_any_issuer(OAuth::client_credentials(confidential()?)),
        "auth/client-credentials-jwt" => {
            let key = SigningKey::from_pem(&given("signing_algorithm")?, given("private_key_pem")?)?;
            at_any_issuer(OAuth::client_credentials(client()?.private_key(key)))
        }
        "auth/enterprise-managed-authorization" => {
            let (application, id_token) = (ClientIdentity::new(given("idp_client_id")?), given("idp_id_token")?);
            let id_token = move || std::future::ready(Ok(id_token.clone()));
            let provider = IdentityProvider::new(given("idp_issuer")?, application, id_token);
            at_any_issuer(OAuth::enterprise(provider, confidential()?))
        }
        "auth/wif-jwt-bearer" => {
            let jwt = given("valid_jwt")?;
            at_any_issuer(OAuth::workload(move |_| std::future::ready(Ok(jwt.clone()))).identity(client()?))
        }
        _ => interactive(),
    })
}

/// These scenarios hand out throwaway credentials without saying which issuer they are for.
fn at_any_issuer(oauth: OAuth) -> OAuth {
    oauth.select_issuer(|offered| offered.first().cloned())
}

/// The suite's authorization servers ask nothing, so following their redirect is all that a browser does.
fn interactive() -> OAuth {
    let browser = |url| async move {
        reqwest::Client::builder().no_proxy().tls_certs_only([]).build()?.get(url).send().await?.error_for_status()?;
        Ok(())
    };
    OAuth::interactive("conformance-client", SignIn::loopback(browser))
}
