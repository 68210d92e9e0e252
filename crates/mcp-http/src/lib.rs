//! The HTTP transports of the Model Context Protocol.

#[cfg(feature = "client")]
pub mod client;
pub mod headers;
#[cfg(feature = "redis")]
pub mod redis;
#[cfg(feature = "server")]
pub mod server;

#[cfg(feature = "server")]
mod task;
