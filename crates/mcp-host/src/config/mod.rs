//! Typed configuration. Each source overrides the one before: defaults in code, a TOML file, `MCP_*` variables, and
//! [`HostBuilder::setting`](crate::HostBuilder::setting).

mod decode;
mod server;
mod setting;

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use mcp_core::{Error, Result, lock};
use serde::de::DeserializeOwned;

pub(crate) use server::apply_to;

use self::setting::{Setting, Source, variable_of};
use crate::telemetry::warn;

const FILE_VARIABLE: &str = "MCP_CONFIG";

/// A host's configuration. It is also a service.
pub struct Config {
    path: String,
    file: toml::Table,
    variables: Vec<(String, OsString)>,
    settings: Vec<(String, String)>,
    read_sections: Mutex<BTreeSet<String>>,
}

#[derive(Default, PartialEq)]
pub(crate) struct Sources {
    pub(crate) files: Vec<PathBuf>,
    pub(crate) environment: Option<Vec<(OsString, OsString)>>,
    pub(crate) settings: Vec<(String, String)>,
}

impl Config {
    /// Reads the table `[name]` and the variables `MCP_NAME_*` as a `T`. An error names the key and its source.
    ///
    /// Text converts to what a field needs: a number, a `bool`, a `Duration` such as `30s`, or a list such as `a,b`.
    /// In the name of a variable, `__` leads into a nested table.
    pub fn section<T: DeserializeOwned>(&self, name: &str) -> Result<T> {
        lock(&self.read_sections).insert(name.to_owned());
        let in_file = self.file.get(name).cloned().unwrap_or_else(|| toml::Table::new().into());
        let mut section = Setting::new(name.into(), in_file, Source::File(self.path.as_str().into()));
        let prefix = format!("{}_", variable_of(name));
        for (variable, value) in &self.variables {
            let Some(path) = variable.strip_prefix(&prefix) else { continue };
            let text = value.to_str().ok_or_else(|| Error::Setup(format!("the variable {variable} is not UTF-8")))?;
            section.set(path.to_lowercase().split("__"), text, &Source::Variable(variable.as_str().into()));
        }
        for (key, text) in &self.settings {
            let Some(path) = key.strip_prefix(name).and_then(|rest| rest.strip_prefix('.')) else { continue };
            section.set(path.split('.'), text, &Source::Code);
        }
        section.decode(std::marker::PhantomData).map_err(|error| Error::Setup(error.to_string()))
    }

    /// No file is looked for: a stdio server's working directory is often someone else's project.
    pub(crate) fn load(Sources { mut files, environment, settings }: Sources) -> Result<Self> {
        files.dedup();
        if let [first, second, ..] = &files[..] {
            return Err(Error::Setup(format!(
                "`config_file` was given both {} and {}, and a host reads one file; remove the other",
                first.display(),
                second.display()
            )));
        }
        let environment = environment.unwrap_or_else(|| std::env::vars_os().collect());
        let named = environment.into_iter().filter_map(|(name, value)| Some((name.into_string().ok()?, value)));
        // Container tools turn a variable that is not set into an empty one.
        let variables: Vec<_> = named.filter(|(name, value)| name.starts_with("MCP_") && !value.is_empty()).collect();
        let path =
            variables.iter().rfind(|(name, _)| name == FILE_VARIABLE).map(|(_, path)| path.into()).or(files.pop());
        let file = path.as_deref().map(read_file).transpose().map_err(Error::Setup)?.unwrap_or_default();
        let path = path.unwrap_or_default().display().to_string();
        Ok(Self { path, file, variables, settings, read_sections: Mutex::default() })
    }

    /// A misspelt section cannot be an error, since the parts that are not in use do not read theirs.
    pub(crate) fn warn_of_unread_sections(&self) {
        let read = lock(&self.read_sections);
        let in_code = self.settings.iter().filter_map(|(key, _)| key.split('.').next());
        for name in self.file.keys().map(String::as_str).chain(in_code).filter(|name| !read.contains(*name)) {
            warn(format_args!("nothing has read the section [{}] of the configuration", name.escape_debug()));
        }
    }
}

fn read_file(path: &Path) -> Result<toml::Table, String> {
    let name = path.display();
    let text = std::fs::read_to_string(path).map_err(|error| format!("cannot read the file {name}: {error}"))?;
    let table: toml::Table = text.parse().map_err(|error: toml::de::Error| {
        // The error's own text would quote the line, which may hold a secret.
        let line = 1 + text.bytes().take(error.span().map_or(0, |span| span.start)).filter(|&b| b == b'\n').count();
        format!("{name} is not valid TOML: line {line}: {}", error.message())
    })?;
    match table.iter().find(|(_, value)| !value.is_table()) {
        Some((key, _)) => Err(format!("`{}` in {name} must be in a section, such as [limits]", key.escape_debug())),
        None => Ok(table),
    }
}

/// Leaves out the values, which may be secret.
impl fmt::Debug for Config {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Config").field("path", &self.path).finish_non_exhaustive()
    }
}
