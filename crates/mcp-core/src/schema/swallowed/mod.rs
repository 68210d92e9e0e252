//! Finds a member that was given and then lost, because serde swallowed an error.
//!
//! serde makes a flattened `Option` `None` on any error within it, and moves on to the next variant of an untagged
//! enum. That is right if the `Option` was left out or another variant was meant, and wrong if a member goes unread.
//! Neither serde nor the schema tells which, so the type is probed. Nothing is refused without evidence from a probe.

mod prober;
mod suspects;

use self::prober::Prober;
use self::suspects::{Occurrence, Role, Suspect};
use super::layout::Layout;
use super::objects;
use crate::json::{DecodeError, Raised, Trace};

/// What a search found, if it found no loss.
#[derive(PartialEq)]
pub(super) enum Verdict {
    Sound,
    /// A member went unread for no reason that is worth a refusal. It may be a blank that a repair would remove.
    Doubtful,
}

/// `decode` gives the logged trace of the type that `text` has been decoded into.
pub(super) fn check(layout: &Layout, text: &str, decode: &dyn Fn(&str) -> Trace) -> Result<Verdict, DecodeError> {
    let Some(errors) = decode(text).log else { return Ok(Verdict::Sound) };
    if let Some(duplicate) = errors.iter().find(|error| matches!(error, Raised::DuplicateField(_))) {
        return Err(DecodeError::new("", duplicate.to_string()));
    }
    let suspects = suspects::find(layout, text, &errors)?;
    let mut prober = Prober::new(text, decode, &errors);
    let mut verdict = Verdict::Sound;
    let mut incomplete = None;
    // In reverse, a nested member comes before the one that holds it, and gives the more exact path.
    for suspect in suspects.iter().rev() {
        let Some(unread) = prober.find_unread(suspect) else { continue };
        verdict = Verdict::Doubtful;
        if suspect.is_blank {
            continue;
        }
        if let Some(error) = prober.error_caused_by(suspect, unread) {
            // A struct stops at its first bad member, so the last one that changes the error is to blame for it.
            let mut later = members_after(unread, &suspects).into_iter().rev();
            let culprit = later.find(|(suspect, one)| prober.error_caused_by(suspect, one) == Some(error));
            let (suspect, culprit) = culprit.unwrap_or((suspect, unread));
            return Err(DecodeError::new(path_of(layout, text, suspect, culprit), error.to_string()));
        }
        if incomplete.is_none()
            && let Some(field) = prober.field_needed_by(suspect, unread)
        {
            incomplete = Some(DecodeError::new(path_of(layout, text, suspect, unread), format!("needs `{field}` too")));
        }
    }
    incomplete.map_or(Ok(verdict), Err)
}

/// The members that follow `member` in its object, in order.
fn members_after<'s>(member: &Occurrence, suspects: &'s [Suspect]) -> Vec<(&'s Suspect, &'s Occurrence)> {
    let all = suspects.iter().flat_map(|suspect| suspect.occurrences.iter().map(move |one| (suspect, one)));
    let follows = |one: &Occurrence| one.object == member.object && one.value.start > member.value.start;
    let mut later: Vec<_> = all.filter(|(_, one)| follows(one)).collect();
    later.sort_by_key(|(_, one)| one.value.start);
    later
}

/// Paths are not kept, since at most one is needed.
fn path_of(layout: &Layout, text: &str, suspect: &Suspect, occurrence: &Occurrence) -> String {
    let mut path = String::new();
    let _never_fails = objects::each(layout, text, &mut |object| {
        if let Some(member) = object.members.iter().find(|member| member.value == occurrence.value) {
            path = if suspect.role == Role::Map { object.place.path() } else { object.path_to(&member.name) };
        }
        Ok(())
    });
    path
}
