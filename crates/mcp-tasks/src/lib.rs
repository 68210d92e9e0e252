//! Long-running tools that outlive their request, their connection and their process.
//!
//! A server adds [`Tasks`] and marks tools through [`TaskTool`]. A client adds [`FollowTasks`], and its ordinary calls
//! then follow a task to its result. Both speak the `io.modelcontextprotocol/tasks` extension and the form that
//! revision 2025-11-25 has built in.

pub mod store;

mod audit;
mod client;
mod protocol;
mod server;

pub use client::{FollowTasks, Started, TaskClient, TaskHandle};
pub use protocol::{EXTENSION_ID, Task, TaskStatus, TaskSupport};
pub use server::{TaskLimits, TaskTool, Tasks};
