//! The progress bar and the keyboard, which take turns on the terminal.

use std::io::{self, IsTerminal};
use std::sync::{LazyLock, Mutex};

use indicatif::{ProgressBar, ProgressStyle};
use mcp_core::lock;
use mcp_core::types::ProgressParams;
use tokio::sync::{Mutex as AsyncMutex, MutexGuard as AsyncMutexGuard, mpsc};

use crate::output;

const BAR_STEPS: u64 = 1000;

static BAR: Mutex<Option<ProgressBar>> = Mutex::new(None);

/// A thread of its own reads the lines, since a read cannot be cancelled and a question can.
static KEYBOARD: LazyLock<AsyncMutex<Option<mpsc::Receiver<Option<String>>>>> = LazyLock::new(AsyncMutex::default);

/// Whether there is someone to ask. A pipe is never read for answers: it may hold anything.
pub(crate) fn can_ask() -> bool {
    io::stdin().is_terminal() && io::stderr().is_terminal()
}

/// Draws on standard error, if that is a terminal and no question is open.
pub(crate) fn show_progress(report: ProgressParams) {
    let Ok(_no_question) = KEYBOARD.try_lock() else { return };
    let share = report.total.filter(|total| *total > 0.0).map(|total| (report.progress / total).clamp(0.0, 1.0));
    let template = if share.is_some() { "[{bar:30}] {percent:>3}% {wide_msg}" } else { "{spinner} {wide_msg}" };
    let message = report.message.or_else(|| share.is_none().then(|| report.progress.to_string()));
    let mut bar = lock(&BAR);
    let bar = bar.get_or_insert_with(|| ProgressBar::new(BAR_STEPS));
    bar.set_style(ProgressStyle::with_template(template).expect("both templates are valid").progress_chars("=> "));
    bar.set_position((share.unwrap_or_default() * BAR_STEPS as f64) as u64);
    bar.set_message(output::line(message.unwrap_or_default()));
}

pub(crate) fn clear_progress() {
    lock(&BAR).take().inspect(ProgressBar::finish_and_clear);
}

pub(crate) fn without_progress<T>(write: impl FnOnce() -> T) -> T {
    match &*lock(&BAR) {
        Some(bar) => bar.suspend(write),
        None => write(),
    }
}

/// The terminal, for one request of the server at a time.
pub(crate) struct Dialogue(AsyncMutexGuard<'static, Option<mpsc::Receiver<Option<String>>>>);

impl Dialogue {
    pub(crate) async fn open() -> Self {
        let keyboard = KEYBOARD.lock().await;
        clear_progress();
        Self(keyboard)
    }

    /// One line. `None` if the user ends the input instead.
    pub(crate) async fn ask(&mut self, prompt: &str) -> Option<String> {
        output::prompt(prompt);
        let line = self.0.get_or_insert_with(read_lines).recv().await.flatten();
        if line.is_none() {
            output::note("");
        }
        line
    }

    /// Has no default, so that a stray Enter agrees to nothing.
    pub(crate) async fn confirm(&mut self, question: &str) -> Option<bool> {
        loop {
            if let Some(answer) = yes_or_no(&self.ask(&format!("{question} [y/n]")).await?) {
                return Some(answer);
            }
        }
    }
}

pub(crate) fn yes_or_no(typed: &str) -> Option<bool> {
    match typed.trim().to_lowercase().as_str() {
        "y" | "yes" | "true" => Some(true),
        "n" | "no" | "false" => Some(false),
        _ => None,
    }
}

/// Blocks, so outside a [`Dialogue`] it is only for questions that come before any server is reached.
pub(crate) fn read_line() -> io::Result<Option<String>> {
    io::stdin().lines().next().transpose()
}

/// A terminal can be read again after Ctrl-D, so that is an item and not the end.
fn read_lines() -> mpsc::Receiver<Option<String>> {
    let (sender, lines) = mpsc::channel(1);
    std::thread::spawn(move || while sender.blocking_send(read_line().ok().flatten()).is_ok() {});
    lines
}
