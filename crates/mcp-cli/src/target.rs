//! From the SERVER of the command line to something that a client can connect to.

use std::path::{Path, PathBuf};

use mcp_auth::{ClientIdentity, FileTokenStore, OAuth, SignIn};
use mcp_core::client::{Connector, IntoConnector};
use mcp_core::transport::ChildProcess;
use mcp_http::client::HttpTransport;

use crate::cli::Options;
use crate::failure::Result;
use crate::{config, output};

const SECRET_VARIABLE: &str = "MCPCTL_CLIENT_SECRET";
const NO_ISSUER: &str = "a client secret is shown only to the authorization server that issued it; name that with \
                         --issuer URL, or as `issuer` beside the secret in the mcp.json";

pub(crate) enum Target {
    Local(Local),
    Remote(Remote),
}

#[derive(Default)]
pub(crate) struct Local {
    pub(crate) program: PathBuf,
    pub(crate) arguments: Vec<String>,
    /// A typed command inherits the environment, as it would from a shell. An entry names the variables that it needs.
    pub(crate) inherits_env: bool,
    /// `None` removes a variable. Later entries win.
    pub(crate) env: Vec<(String, Option<String>)>,
    pub(crate) folder: Option<PathBuf>,
}

#[derive(Default)]
pub(crate) struct Remote {
    pub(crate) url: String,
    pub(crate) headers: Vec<(String, String)>,
    pub(crate) registration: Registration,
    pub(crate) scopes: Vec<String>,
}

/// The OAuth client that signs in, and where.
#[derive(Clone, Default)]
pub(crate) struct Registration {
    pub(crate) client_id: Option<String>,
    pub(crate) secret: Option<String>,
    pub(crate) issuer: Option<String>,
}

impl Target {
    pub(crate) fn find(server: &str, options: &Options) -> Result<Self> {
        let is_url = ["http://", "https://"].iter().any(|scheme| server.to_ascii_lowercase().starts_with(scheme));
        let mut target = match is_url {
            true => Self::Remote(Remote { url: server.into(), ..Remote::default() }),
            false => config::find(server, options)?.map_or_else(|| command(server), Ok)?,
        };
        for header in &options.headers {
            // The header is not quoted back, since it may be a secret.
            let (name, value) = header.split_once(':').ok_or("a header must be NAME: VALUE".to_owned())?;
            let Self::Remote(remote) = &mut target else { return Err("--header needs a URL".to_owned().into()) };
            remote.headers.retain(|(known, _)| !known.eq_ignore_ascii_case(name.trim()));
            remote.headers.push((name.trim().into(), value.trim().into()));
        }
        Ok(target)
    }

    /// Whether it is a command of one word that was typed, rather than configured.
    pub(crate) fn is_one_word(&self) -> bool {
        matches!(self, Self::Local(local) if local.folder.is_none() && local.arguments.is_empty())
    }

    /// Names the server without any secret in its URL or its arguments.
    pub(crate) fn label(&self) -> String {
        match self {
            Self::Local(local) => format!("The server that {} runs", local.program.display()),
            Self::Remote(remote) => {
                url::Url::parse(&remote.url).map(|url| url.origin().ascii_serialization()).unwrap_or_default()
            }
        }
    }

    pub(crate) fn connector(self, options: &Options, shows_stderr: bool) -> Result<Box<dyn Connector>> {
        Ok(match self {
            Self::Remote(remote) => remote.transport(options)?.into_connector()?,
            Self::Local(local) if shows_stderr => Box::new(local.process().on_stderr(|line| output::note(line))),
            Self::Local(local) => Box::new(local.process()),
        })
    }

    pub(crate) async fn sign_out(self, options: &Options) -> Result<()> {
        let Self::Remote(remote) = self else { return Err("only a server at a URL has a sign-in".to_owned().into()) };
        Ok(remote.oauth(options)?.sign_out(&remote.url).await?)
    }
}

/// Splits words as a shell does, and expands nothing.
fn command(line: &str) -> Result<Target> {
    // The working folder may hold a file called `npx -y @scope/server`, which is not what was meant.
    let starts_as_path = line.split_whitespace().next().is_some_and(config::has_folder);
    let words = match starts_as_path && Path::new(line).is_file() {
        true => Some(vec![line.to_owned()]),
        false if cfg!(windows) => shlex::split(&line.replace('\\', r"\\")),
        false => shlex::split(line),
    };
    let mut words = words.ok_or("the server's command has an unclosed quote".to_owned())?.into_iter();
    let program = words.next().ok_or("the server's command is empty".to_owned())?.into();
    Ok(Target::Local(Local { program, arguments: words.collect(), inherits_env: true, ..Local::default() }))
}

impl Local {
    fn process(self) -> ChildProcess {
        let mut process = ChildProcess::new(self.program).args(self.arguments).env_remove(SECRET_VARIABLE);
        if self.inherits_env {
            process = process.inherit_env();
        }
        for (name, value) in self.env {
            process = match value {
                Some(value) => process.env(name, value),
                None => process.env_remove(name),
            };
        }
        self.folder.into_iter().fold(process, ChildProcess::current_dir)
    }
}

impl Remote {
    fn transport(self, options: &Options) -> Result<HttpTransport> {
        let has_credentials = self.headers.iter().any(|(name, _)| name.eq_ignore_ascii_case("authorization"));
        let mut transport = if has_credentials {
            HttpTransport::new(&self.url)?
        } else {
            self.oauth(options)?.for_server(&self.url)?
        };
        for (name, value) in &self.headers {
            transport = transport.header(name, value)?;
        }
        Ok(transport)
    }

    fn oauth(&self, options: &Options) -> Result<OAuth> {
        let refuse = |_| async { Err("it needs a browser, and --no-sign-in is set".into()) };
        let sign_in = if options.no_sign_in { SignIn::loopback(refuse) } else { SignIn::browser() };
        let sign_in = options.redirect_uri.iter().fold(sign_in, SignIn::redirect_uri);
        let store = FileTokenStore::new(config::data_folder()?.join("tokens"));
        let mut oauth = OAuth::interactive("mcpctl", sign_in).store(store);
        let Registration { client_id, secret, issuer } = self.registration(options);
        if let Some(id) = client_id {
            let identity = ClientIdentity::new(id);
            oauth = oauth.identity(match secret {
                Some(_) if issuer.is_none() => return Err(NO_ISSUER.to_owned().into()),
                Some(secret) => identity.secret(secret),
                None => identity,
            });
        }
        if let Some(issuer) = issuer {
            oauth = oauth.issuer(issuer);
        }
        let scopes = self.scopes.clone();
        Ok(if scopes.is_empty() { oauth } else { oauth.select_scopes(move |_| scopes.clone()) })
    }

    /// An entry's issuer is for the entry's own client, so a file cannot say where the user's secret goes.
    fn registration(&self, options: &Options) -> Registration {
        let mut registration = match &options.client_id {
            Some(id) => {
                Registration { client_id: Some(id.clone()), secret: std::env::var(SECRET_VARIABLE).ok(), issuer: None }
            }
            None => self.registration.clone(),
        };
        registration.secret.take_if(|secret| secret.is_empty());
        registration.issuer = options.issuer.clone().or(registration.issuer);
        registration
    }
}
