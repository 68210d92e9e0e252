//! The only way to standard output and standard error. Nothing that passes here can act on a terminal.

use std::fmt::Display;
use std::io::{self, Write};

use serde::Serialize;

use crate::failure::{Failure, Result};
use crate::terminal;

/// Writes lines to standard output.
pub(crate) fn print(text: impl Display) -> Result<()> {
    terminal::without_progress(|| write_line(io::stdout(), &escaped(text))).map_err(Failure::Output)
}

/// Writes one line of JSON, which decodes to exactly `value`.
pub(crate) fn print_json(value: &impl Serialize) -> Result<()> {
    print_json_text(&serde_json::to_string(value).map_err(|error| Failure::Output(error.into()))?)
}

/// As [`print_json`], for a value that is already encoded.
pub(crate) fn print_json_text(json: &str) -> Result<()> {
    let mut safe = String::with_capacity(json.len());
    for character in json.chars() {
        match character {
            // Inside a string these are escaped already. A server's own JSON may have them between its tokens.
            '\t' | '\n' | '\r' => {}
            _ if is_active(character) => safe += &format!("\\u{:04x}", u32::from(character)),
            _ => safe.push(character),
        }
    }
    print(safe)
}

/// Writes lines to standard error.
pub(crate) fn note(text: impl Display) {
    let _nowhere_to_report = terminal::without_progress(|| write_line(io::stderr(), &escaped(text)));
}

/// Writes to standard error, and leaves the cursor behind the text.
pub(crate) fn prompt(text: impl Display) {
    let _nowhere_to_report = write!(io::stderr(), "{} ", line(text));
}

/// The text as one harmless line.
pub(crate) fn line(text: impl Display) -> String {
    escaped(text.to_string().replace("\r\n", " ").replace(['\n', '\t'], " "))
}

/// Where `tracing` writes, a whole event at a time.
pub(crate) struct Log;

impl Write for Log {
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        note(String::from_utf8_lossy(event).trim());
        Ok(event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn write_line(mut stream: impl Write, text: &str) -> io::Result<()> {
    if text.ends_with('\n') { stream.write_all(text.as_bytes()) } else { writeln!(stream, "{text}") }
}

/// Spells out every active character but tabs and line ends.
fn escaped(text: impl Display) -> String {
    let text = text.to_string();
    let mut safe = String::with_capacity(text.len());
    for (index, character) in text.char_indices() {
        if is_active(character) && !matches!(character, '\t' | '\n') && !text[index..].starts_with("\r\n") {
            safe.extend(character.escape_default());
        } else {
            safe.push(character);
        }
    }
    safe
}

/// Control codes, and the characters that reorder the text around them.
fn is_active(character: char) -> bool {
    character.is_control() || matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}
