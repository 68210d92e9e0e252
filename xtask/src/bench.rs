//! `cargo xtask bench`: this SDK, others and a floor, side by side. The rig builds the programs that it needs.

use std::path::Path;
use std::process::Command;

use anyhow::Result;

use crate::{root, run, tools};

/// Runs the rig, which takes `options` as they are.
pub(crate) fn compare(options: &[&str]) -> Result<()> {
    let python = tools::named("python")?.provide()?;
    let is_wide = options.iter().any(|option| option.contains("wide"));
    let mut folders = Vec::new();
    for name in if is_wide { &["wrk", "node", "redis"][..] } else { &["wrk"] } {
        folders.extend(tools::named(name)?.provide()?.parent().map(Path::to_owned));
    }
    let path = std::env::join_paths(folders.into_iter().chain(tools::search_path()))?;
    let mut rig = Command::new(python);
    run(rig
        .arg("-B")
        .arg(root().join("xtask/bench/bench.py"))
        .args(options)
        .env("PATH", path)
        .env("CARGO", env!("CARGO")))
}
