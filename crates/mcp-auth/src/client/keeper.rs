//! Holds the tokens in use, and keeps them in step with the store.
//!
//! The store is changed only under its lock, and is read again under it before a refresh token is used. The lock is
//! never held while a person signs in.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use http::header::AUTHORIZATION;
use http::{HeaderMap, HeaderValue, Method};
use mcp_core::lock;
use url::Url;

use super::discovery::Authority;
use super::dpop::{DpopKey, Nonces, PROOF};
use super::grant::Errand;
use super::record::{Record, Registration, includes, store_failure};
use super::{Settings, StoreGuard, StoreKey};
use crate::AuthError;
use crate::form::sensitive_header;
use crate::util::unix_time;

/// Longer than any holder needs for its requests.
const LOCK_PATIENCE: Duration = Duration::from_secs(150);
const RETRY_SECONDS: u64 = 10;

pub(super) struct Keeper {
    pub(super) settings: Settings,
    pub(super) nonces: Nonces,
    active: Mutex<Option<Arc<Active>>>,
    version: AtomicU64,
}

/// Tokens that are ready to be sent.
pub(super) struct Active {
    pub(super) authority: Arc<Authority>,
    pub(super) record: Record,
    pub(super) authorization: HeaderValue,
    pub(super) source: Source,
    pub(super) since: Instant,
    dpop_key: Option<DpopKey>,
    renew_at: AtomicU64,
    /// If saving failed, what the store holds is older, and its refresh token is spent.
    is_saved: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Source {
    Store,
    Refresh,
    Grant,
}

pub(super) enum Renewal {
    Done,
    /// There is no record, or one that cannot be refreshed.
    NeedsGrant(Option<Box<Record>>),
    /// The refresh was refused, but perhaps by a gateway or by mistake, so the stored record may work again.
    Doubtful(Box<Record>),
}

impl Keeper {
    pub(super) fn new(settings: Settings) -> Self {
        Self { settings, nonces: Nonces::default(), active: Mutex::default(), version: AtomicU64::new(0) }
    }

    pub(super) fn active(&self) -> Option<Arc<Active>> {
        lock(&self.active).clone()
    }

    pub(super) fn version(&self) -> u64 {
        self.version.load(Ordering::Acquire)
    }

    /// Puts the token in a request's headers, having renewed it if it is about to expire.
    pub(super) async fn present(
        self: &Arc<Self>,
        method: &Method,
        url: &Url,
        headers: &mut HeaderMap,
    ) -> Result<(), AuthError> {
        if let Some(due) = self.active().filter(|active| active.renew_at.load(Ordering::Relaxed) <= unix_time()) {
            self.renew_ahead(due).await;
        }
        let Some(active) = self.active() else { return Ok(()) };
        headers.insert(AUTHORIZATION, active.authorization.clone());
        if let Some(key) = &active.dpop_key {
            headers.insert(PROOF, key.prove(method, url, Some(&active.record.tokens.access_token), &self.nonces)?);
        }
        Ok(())
    }

    /// A failure here fails no call: the token may still be good, and if it is not, the server's refusal is dealt with.
    async fn renew_ahead(self: &Arc<Self>, due: Arc<Active>) {
        // One request renews the token, and the others go on with it.
        due.renew_at.store(unix_time() + RETRY_SECONDS, Ordering::Relaxed);
        match self.renew(due.authority.clone(), Some(due.clone())).await {
            Ok(Renewal::Done) => {}
            Ok(Renewal::NeedsGrant(_) | Renewal::Doubtful(_)) => due.renew_at.store(u64::MAX, Ordering::Relaxed),
            Err(error) => tracing::warn!(%error, "cannot renew the access token"),
        }
    }

    /// Replaces `stale` without the user's help.
    pub(super) async fn renew(
        self: &Arc<Self>,
        authority: Arc<Authority>,
        stale: Option<Arc<Active>>,
    ) -> Result<Renewal, AuthError> {
        // On its own task, since a caller who gives up halfway would lose the only good refresh token.
        let keeper = self.clone();
        let renewal = tokio::spawn(async move {
            let _guard = keeper.lock_store(&authority.key).await?;
            keeper.renew_under_lock(authority, stale).await
        });
        renewal.await.map_err(|error| AuthError::Unavailable(format!("renewing the token stopped: {error}")))?
    }

    async fn renew_under_lock(
        &self,
        authority: Arc<Authority>,
        stale: Option<Arc<Active>>,
    ) -> Result<Renewal, AuthError> {
        let Some(mut record) = self.latest(&authority.key).await? else { return Ok(Renewal::NeedsGrant(None)) };
        if stale.is_none_or(|stale| stale.record.tokens != record.tokens) && unix_time() < record.tokens.renew_at() {
            return self.adopt(authority, record).map(|()| Renewal::Done);
        }
        let mut is_spent = true;
        if let Some(refresh_token) = record.tokens.refresh_token.clone() {
            match self.errand(&authority).refresh(&record, &refresh_token).await {
                Ok(fresh) => return self.keep(authority, fresh, Source::Refresh).await.map(|()| Renewal::Done),
                Err(AuthError::Denied { code, description }) if !is_passing(&code) => {
                    tracing::debug!(?code, "the refresh token was refused");
                    is_spent = matches!(code.as_str(), "invalid_grant" | "invalid_client");
                    // A forgotten registration can be made again. The program's own credentials cannot.
                    if code == "invalid_client" && record.registration.take().is_none() {
                        return Err(AuthError::Denied { code, description });
                    }
                }
                Err(error) => return Err(error),
            }
            // A store whose lock does not reach every process may have been refreshed by another.
            if let Some(newer) = self.latest(&authority.key).await?.filter(|latest| latest.tokens != record.tokens) {
                return self.adopt(authority, newer).map(|()| Renewal::Done);
            }
        }
        if self.settings.grant.needs_user() {
            let record = Box::new(record);
            return Ok(if is_spent { Renewal::NeedsGrant(Some(record)) } else { Renewal::Doubtful(record) });
        }
        let fresh = self.errand(&authority).obtain(record.tokens.scopes, None).await?;
        self.keep(authority, fresh, Source::Grant).await.map(|()| Renewal::Done)
    }

    /// Gets tokens from the start, with the user's help if the grant needs it.
    pub(super) async fn grant(
        &self,
        authority: Arc<Authority>,
        scopes: Vec<String>,
        registration: Option<Registration>,
    ) -> Result<(), AuthError> {
        let record = self.errand(&authority).obtain(scopes, registration).await?;
        let _guard = self.lock_store(&authority.key).await?;
        self.keep(authority, record, Source::Grant).await
    }

    /// Takes over the stored tokens if someone else has got them for `scopes`, and says whether that was so.
    pub(super) async fn adopt_stored(
        &self,
        authority: &Arc<Authority>,
        refused: &Active,
        scopes: &[String],
    ) -> Result<bool, AuthError> {
        let _guard = self.lock_store(&authority.key).await?;
        let is_better =
            |stored: &Record| stored.tokens != refused.record.tokens && includes(&stored.tokens.scopes, scopes);
        match self.latest(&authority.key).await?.filter(is_better) {
            Some(stored) => self.adopt(authority.clone(), stored).map(|()| true),
            None => Ok(false),
        }
    }

    pub(super) async fn forget(&self, key: &StoreKey) -> Result<(), AuthError> {
        let _guard = self.lock_store(key).await?;
        self.replace(None);
        self.settings.store.remove(key).await.map_err(store_failure)
    }

    /// Removes the `spent` record, unless someone has replaced it meanwhile.
    pub(super) async fn forget_spent(&self, key: &StoreKey, spent: &Record) -> Result<(), AuthError> {
        let _guard = self.lock_store(key).await?;
        if self.latest(key).await?.is_some_and(|latest| latest.tokens == spent.tokens) {
            self.replace(None);
            self.settings.store.remove(key).await.map_err(store_failure)?;
        }
        Ok(())
    }

    async fn latest(&self, key: &StoreKey) -> Result<Option<Record>, AuthError> {
        let stored = Record::load(&*self.settings.store, key).await;
        let Some(unsaved) = self.active().filter(|active| !active.is_saved && active.authority.key == *key) else {
            return stored;
        };
        let newer = stored.ok().flatten().filter(|stored| stored.tokens.issued_at > unsaved.record.tokens.issued_at);
        Ok(newer.or_else(|| Some(unsaved.record.clone())))
    }

    fn adopt(&self, authority: Arc<Authority>, record: Record) -> Result<(), AuthError> {
        if self.active().is_none_or(|active| active.record.tokens != record.tokens) {
            self.replace(Some(Active::new(authority, record, Source::Store, true)?));
        }
        Ok(())
    }

    async fn keep(&self, authority: Arc<Authority>, record: Record, source: Source) -> Result<(), AuthError> {
        let saved = record.save(&*self.settings.store, &authority.key).await;
        if let Err(error) = &saved {
            tracing::warn!(%error, "the new tokens last only as long as this process");
        }
        self.replace(Some(Active::new(authority, record, source, saved.is_ok())?));
        Ok(())
    }

    fn replace(&self, active: Option<Active>) {
        let Settings { identity, registration_token, grant, first_issuer, .. } = &self.settings;
        if let Some(active) = &active
            && (identity.is_some() || registration_token.is_some() || !grant.needs_user())
        {
            first_issuer.get_or_init(|| active.authority.issuer.id.clone());
        }
        let mut slot = lock(&self.active);
        *slot = active.map(Arc::new);
        self.version.fetch_add(1, Ordering::Release);
    }

    async fn lock_store(&self, key: &StoreKey) -> Result<StoreGuard, AuthError> {
        let guard = tokio::time::timeout(LOCK_PATIENCE, self.settings.store.lock(key)).await;
        guard.map_err(|_| store_failure("another program does not release its lock"))?.map_err(store_failure)
    }

    fn errand<'a>(&'a self, authority: &'a Authority) -> Errand<'a> {
        Errand { settings: &self.settings, authority, nonces: &self.nonces }
    }
}

impl Active {
    fn new(authority: Arc<Authority>, record: Record, source: Source, is_saved: bool) -> Result<Self, AuthError> {
        let tokens = &record.tokens;
        let dpop_key = tokens.dpop_key.as_ref().filter(|_| tokens.dpop_bound).map(DpopKey::read).transpose()?;
        let scheme = if dpop_key.is_some() { "DPoP" } else { "Bearer" };
        let authorization = sensitive_header(format!("{scheme} {}", tokens.access_token.expose()))
            .ok_or_else(|| store_failure("the access token is not fit for a header"))?;
        let renew_at = AtomicU64::new(tokens.renew_at());
        Ok(Self { authority, record, authorization, source, since: Instant::now(), dpop_key, renew_at, is_saved })
    }
}

/// Whether an error code says "not now" rather than "never".
fn is_passing(code: &str) -> bool {
    matches!(code, "temporarily_unavailable" | "server_error" | "slow_down" | "use_dpop_nonce")
}
