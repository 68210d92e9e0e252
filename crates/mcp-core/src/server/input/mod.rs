//! Asking the client for input: a journal, and replay.
//!
//! An ask whose answer is in the journal returns it. Any other never returns: the round ends, the asks travel, and
//! the handler runs again from the top. Only the carrier differs between a modern client, a legacy one and a task.

mod ask;
mod carrier;
mod error;
mod journal;
mod round;
mod sampling;
mod seal;
mod step;
mod url;

use std::collections::BTreeSet;
use std::task::Waker;

pub use error::InputError;
pub(super) use journal::Answer;
pub use journal::{Journal, JournalKeeper};
pub use round::Prepared;
pub(super) use round::run_rounds;
pub use seal::SealingKey;
pub use step::Undoable;
pub use url::Visit;

use crate::types::InputRequest;

/// The input state of one call.
#[derive(Default)]
pub(super) struct Input {
    journal: Journal,
    /// The run of the handler that is under way, if any.
    round: Option<Round>,
    /// How many runs have begun. An ask from an earlier one is a stray.
    runs: u32,
    /// Makes the ids of this call's URL elicitations unguessable.
    nonce: Option<String>,
}

#[derive(Default)]
struct Round {
    asks: Vec<(String, InputRequest)>,
    /// The keys of this run's asks and steps, which must differ.
    used_keys: BTreeSet<(Entry, String)>,
    /// The round does not end under a step, whose work would then be repeated.
    running_steps: usize,
    /// Woken when the round may be over.
    driver: Option<Waker>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Entry {
    Ask,
    Step,
}

impl Round {
    fn claim(&mut self, entry: Entry, key: &str) -> Result<(), InputError> {
        if self.used_keys.insert((entry, key.to_owned())) {
            return Ok(());
        }
        Err(InputError::Misuse(format!("the key {key:?} is used twice in one call; each needs its own")))
    }

    fn wake_driver(&self) {
        self.driver.iter().for_each(Waker::wake_by_ref);
    }
}

impl Input {
    fn round(&mut self) -> Result<&mut Round, InputError> {
        let outside = || InputError::Misuse("only a running tool, prompt or resource can ask or take steps".into());
        self.round.as_mut().ok_or_else(outside)
    }
}
