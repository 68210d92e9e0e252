//! What the test suites share. Its functions panic, with the cause, where a test could not go on.

pub mod raw;
pub mod redis;
pub mod scenario;
pub mod tools;
pub mod wire;

mod capped;
mod conformance;
mod program;
mod replicas;

pub use capped::{CappedServer, Usage};
pub use conformance::Conformance;
pub use program::{HttpProgram, PATIENCE, Program, eventually, free_address};
pub use replicas::{Nginx, Replicas};
