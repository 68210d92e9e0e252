//! What kind of result a server gave.

use std::borrow::Cow;
use std::sync::LazyLock;

use memchr::memmem::Finder;
use serde::Deserialize;

use crate::json::DecodeError;
use crate::jsonrpc::{RawResult, Text};

pub(super) const COMPLETE: &str = "complete";
pub(super) const INPUT_REQUIRED: &str = "input_required";

/// Legacy results have no type, and are complete.
pub(super) fn result_type(result: &RawResult) -> Result<Cow<'_, str>, DecodeError> {
    #[derive(Deserialize)]
    struct Typed<'a> {
        #[serde(rename = "resultType", borrow)]
        kind: Option<Text<'a>>,
    }
    if !result.as_str().starts_with('{') || !may_name_another_type(result.as_str().as_bytes()) {
        return Ok(COMPLETE.into());
    }
    Ok(result.parse::<Typed>()?.kind.map_or(COMPLETE.into(), |kind| kind.0))
}

/// Spares nearly every result a pass of the parser: searching its text is many times quicker.
fn may_name_another_type(text: &[u8]) -> bool {
    static KEY: LazyLock<Finder> = LazyLock::new(|| Finder::new("resultType"));
    static ESCAPE: LazyLock<Finder> = LazyLock::new(|| Finder::new(r"\u00"));
    let is_letter = |code: &[u8]| matches!(code, [b'5'..=b'7', ..]);
    follows(&KEY, text, |rest| !rest.starts_with(br#"":"complete""#)) || follows(&ESCAPE, text, is_letter)
}

/// Whether `test` holds for what follows some match of `needle`.
fn follows(needle: &Finder, text: &[u8], test: impl Fn(&[u8]) -> bool) -> bool {
    needle.find_iter(text).any(|at| test(&text[at + needle.needle().len()..]))
}
