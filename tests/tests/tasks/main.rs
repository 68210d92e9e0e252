//! Tasks across real processes, a real Redis and another SDK.

mod losses;
#[cfg(unix)]
mod processes;
mod redis;
mod typescript;
