//! Where the revisions end. Requests are lifted to one shape on the way in, and all that goes out is lowered to
//! what the client's revision can hold. Nothing else in the server compares revisions to shape a message.

mod ask;
mod checkboxes;
mod content;
mod lift;
mod lower;
mod tool;

pub(super) use ask::lower_ask;
pub(super) use checkboxes::Checkboxes;
pub(super) use lift::{Lifted, lift};
pub(super) use lower::{Identity, end_list, lower};
pub(super) use tool::lower_tool;
