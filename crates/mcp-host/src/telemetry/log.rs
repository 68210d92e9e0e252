//! Logs on standard error, for a program that has not set up its own.

use std::fmt;
use std::io::Write;
use std::sync::LazyLock;

use mcp_core::Result;
use serde::Deserialize;
use tracing::Level;
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::layer::SubscriberExt;

use super::lazy::Lazy;
use crate::Config;

/// A level, and levels for some targets: `warn,orders=debug`.
#[derive(Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct LogFilter(Targets);

impl TryFrom<String> for LogFilter {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        // `Targets` itself would take a misspelt level for a target, and then log nothing.
        let add = |targets: Targets, directive: &str| {
            let level = |text: &str| text.trim().parse::<LevelFilter>().ok();
            Some(match directive.split_once('=') {
                Some((target, wanted)) => targets.with_target(target.trim(), level(wanted)?),
                None => targets.with_default(level(directive)?),
            })
        };
        let targets = text.split(',').filter(|one| !one.trim().is_empty()).try_fold(Self::default().0, add);
        targets.map(Self).ok_or("expected off, error, warn, info, debug or trace, or a list such as warn,orders=debug")
    }
}

impl Default for LogFilter {
    fn default() -> Self {
        Self(Targets::new().with_default(Level::WARN))
    }
}

pub(crate) fn log_filter(config: &Config) -> Result<LogFilter> {
    #[derive(Deserialize)]
    struct Log {
        #[serde(default)]
        filter: LogFilter,
    }
    Ok(config.section::<Log>("log")?.filter)
}

pub(crate) fn log_to_stderr(LogFilter(targets): &LogFilter) {
    let build = || {
        let lines = tracing_subscriber::fmt::layer().with_ansi(false).with_writer(std::io::stderr);
        tracing_subscriber::registry().with(lines)
    };
    let subscriber = Lazy { filter: targets.clone(), inner: LazyLock::new(build) };
    let _program_has_its_own = tracing::subscriber::set_global_default(subscriber);
}

/// A warning that must be seen, though it may come before any subscriber is set.
pub(crate) fn warn(message: fmt::Arguments<'_>) {
    if tracing::dispatcher::get_default(|current| current.is::<tracing::subscriber::NoSubscriber>()) {
        let _ = writeln!(std::io::stderr(), "warning: {message}");
    } else {
        tracing::warn!("{message}");
    }
}
