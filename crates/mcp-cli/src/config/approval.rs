//! The user's consent to an entry that was found in the working folder, which anyone may have written.
//!
//! A remote entry needs it as much as a command does: its URL and its headers can carry away any variable.

use std::fs;
use std::io;
use std::path::Path;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::data_folder;
use crate::output::{line, note, prompt};
use crate::terminal;

/// Holds an empty file for each approval, named by its digest. Another way to make the digest needs another folder.
const FOLDER: &str = "approved-v1";

/// Asks, unless the user has approved this very entry of this very file before.
pub(super) fn require(file: &Path, name: &str, entry: &Value, inputs: &Value) -> Result<(), String> {
    // Not the target of a link: relative commands run where the link is.
    let file = std::path::absolute(file).map_err(|error| error.to_string())?.display().to_string();
    let inputs = Some(inputs).filter(|_| entry.to_string().contains("${input:"));
    let digest = Sha256::digest(json!([file, name, entry, inputs]).to_string());
    let folder = data_folder()?.join(FOLDER);
    let approval = folder.join(BASE64_URL_SAFE_NO_PAD.encode(digest));
    if approval.is_file() {
        return Ok(());
    }
    if !terminal::can_ask() {
        return Err("it is not approved; use it once at a terminal, or name the file with --config".into());
    }
    note(line(format!("{file} defines `{name}` as")));
    note(format!("{entry:#}"));
    inputs.into_iter().for_each(|inputs| note(format!("with the inputs {inputs}")));
    note("It can run programs, and read your files and variables.");
    if !confirm().map_err(|error| error.to_string())? {
        return Err("it is not approved".into());
    }
    if let Err(error) = fs::create_dir_all(&folder).and_then(|()| fs::write(&approval, "")) {
        tracing::warn!("cannot keep the approval in {}: {error}", folder.display());
    }
    Ok(())
}

fn confirm() -> io::Result<bool> {
    loop {
        prompt("Use it, now and until it changes? [y/n]");
        let Some(typed) = terminal::read_line()? else { return Ok(false) };
        if let Some(answer) = terminal::yes_or_no(&typed) {
            return Ok(answer);
        }
    }
}
