//! Tasks through the public API, with replicas in one process. Real processes are killed in the `tests` package.

mod access;
mod audit;
mod client;
mod extension;
mod fairness;
#[cfg(feature = "sqlite")]
mod formats;
#[cfg(feature = "host")]
mod hosting;
mod input;
mod legacy;
mod limits;
mod setup;
mod stores;
mod support;
mod workers;
