//! OAuth for the Model Context Protocol.
//!
//! With the feature `client`, `OAuth` signs a client in. With `server`, `ResourceServer` protects a server.

// The two roles share the modules below, and each uses a part of them.
#![cfg_attr(not(all(feature = "client", feature = "server")), allow(dead_code))]

#[cfg(feature = "client")]
mod client;
#[cfg(feature = "server")]
mod server;

mod address;
mod error;
mod fetch;
mod form;
mod identity;
mod issuer;
mod secret;
mod util;

#[cfg(feature = "client")]
pub use client::{FileTokenStore, IdentityProvider, MemoryTokenStore, OAuth, SignIn, StoreGuard, StoreKey, TokenStore};
pub use error::AuthError;
pub use identity::{ClientIdentity, SecretMethod, SigningKey};
pub use secret::Secret;
#[cfg(feature = "server")]
pub use server::{ResourceServer, TokenError, TokenVerifier};
