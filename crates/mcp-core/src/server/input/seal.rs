//! State that passes through a client: secret, tamper-proof, bound to one call and short-lived.
//!
//! A token is Base64url of a format byte, a random 24-byte nonce, and XChaCha20-Poly1305 of the expiry and the payload.

use std::fmt;
use std::str::FromStr;
use std::time::{Duration, SystemTime};

use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD};
use chacha20poly1305::XChaCha20Poly1305;
use chacha20poly1305::aead::{Aead, KeyInit, Payload};

use crate::Error;
use crate::jsonrpc::RpcError;
use crate::util::random_bytes;

const FORMAT: u8 = 1;
const NONCE_BYTES: usize = 24;

/// A 256-bit key for sealed state. As text it is Base64, which `openssl rand -base64 32` prints.
#[derive(Clone, PartialEq, Eq)]
pub struct SealingKey([u8; 32]);

impl SealingKey {
    /// A new random key.
    pub fn random() -> Self {
        Self(random_bytes())
    }

    /// The secret as text, which `parse` reads back.
    pub fn expose(&self) -> String {
        BASE64_STANDARD.encode(self.0)
    }

    fn cipher(&self) -> XChaCha20Poly1305 {
        XChaCha20Poly1305::new(&self.0.into())
    }
}

impl From<[u8; 32]> for SealingKey {
    fn from(secret: [u8; 32]) -> Self {
        Self(secret)
    }
}

impl FromStr for SealingKey {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let secret = BASE64_STANDARD.decode(text.trim()).ok().and_then(|bytes| bytes.try_into().ok());
        let advice = "a sealing key must be 32 bytes in Base64; make one with `openssl rand -base64 32`";
        secret.map(Self).ok_or_else(|| Error::Setup(advice.into()))
    }
}

impl fmt::Debug for SealingKey {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("SealingKey(..)")
    }
}

/// Replicas share only the wall clock.
pub(super) fn now() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}

pub(super) fn seal(key: &SealingKey, binding: &[u8], payload: &[u8], expiry: Duration) -> String {
    let nonce = random_bytes::<NONCE_BYTES>();
    let plain = [&u64::try_from(expiry.as_millis()).unwrap_or(u64::MAX).to_be_bytes(), payload].concat();
    let sealed = key.cipher().encrypt(&nonce.into(), Payload { msg: &plain, aad: binding });
    let sealed = sealed.expect("a message is far below the cipher's limit of 256 GiB");
    BASE64_URL_SAFE_NO_PAD.encode([&[FORMAT], &nonce[..], &sealed].concat())
}

pub(super) fn open(keys: &[SealingKey], binding: &[u8], token: &str, now: Duration) -> Result<Vec<u8>, RpcError> {
    let refuse = |problem| Err(RpcError::invalid_params(format!("requestState {problem}")));
    let bytes = BASE64_URL_SAFE_NO_PAD.decode(token).unwrap_or_default();
    if bytes.first().is_some_and(|format| *format > FORMAT) {
        return refuse("is damaged, or was issued by a newer release of this server; start the call again");
    }
    let decrypt = || {
        let (nonce, msg) = bytes.strip_prefix(&[FORMAT])?.split_first_chunk::<NONCE_BYTES>()?;
        keys.iter().find_map(|key| key.cipher().decrypt(&(*nonce).into(), Payload { msg, aad: binding }).ok())
    };
    match decrypt().as_deref().and_then(<[u8]>::split_first_chunk) {
        Some((expiry, payload)) if now.as_millis() < u64::from_be_bytes(*expiry).into() => Ok(payload.to_vec()),
        Some(_) => refuse("has expired (state_lifetime); start the call again"),
        None => refuse(
            "was not issued for this call by this server. If the server has restarted or has replicas, it needs \
             sealing_keys or a shared backplane.",
        ),
    }
}
