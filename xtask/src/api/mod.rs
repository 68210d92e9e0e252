//! `cargo xtask api`: whether code that was written for an earlier revision may stop compiling.

mod listing;

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use anyhow::{Result, ensure};

use crate::shell::unpack;
use crate::{cargo, command, crates, read, root, run, target_dir};

/// The newest tag from which `cargo update` would take a user to this version.
pub(crate) fn compatible_release() -> Option<String> {
    let pattern = match env!("CARGO_PKG_VERSION_MAJOR") {
        "0" => concat!("v0.", env!("CARGO_PKG_VERSION_MINOR"), ".*").to_owned(),
        major => format!("v{major}.*"),
    };
    let tags = read(command("git").args(["tag", "--list", "--sort=-version:refname", &pattern])).ok()?;
    tags.lines().find(|tag| !tag.contains('-')).map(str::to_owned)
}

/// Fails if the checkout has lost or changed any part of the public API of `revision`.
pub(crate) fn compare(revision: &str) -> Result<()> {
    let earlier = tempfile::tempdir()?;
    let archive = earlier.path().join("source.tar");
    run(command("git").args(["archive", "--output"]).arg(&archive).arg(revision))?;
    unpack(&archive, earlier.path())?;

    // A wrapper, even one that does nothing, keeps the earlier crates apart from ours in the shared target folder.
    let promised = api_of(earlier.path(), "env")?;
    let kept = api_of(root(), "")?;
    let broken: Vec<_> = promised.difference(&kept).collect();
    broken.iter().for_each(|line| println!("gone or changed: {line}"));
    println!("{} of the {} declarations of {revision} are kept", promised.len() - broken.len(), promised.len());
    ensure!(broken.is_empty(), "users of {revision} may break; restore these, or raise the version past theirs");
    Ok(())
}

fn api_of(workspace: &Path, wrapper: &str) -> Result<BTreeSet<String>> {
    let docs = target_dir().join("doc");
    _ = fs::remove_dir_all(&docs);
    let mut document = cargo("doc --quiet --workspace --all-features --no-deps --lib");
    run(document.env("RUSTC_WORKSPACE_WRAPPER", wrapper).current_dir(workspace))?;

    let mut api = BTreeSet::new();
    for package in crates::published(workspace)? {
        api.extend(package.features.keys().map(|feature| format!("{}: feature {feature}", package.name)));
        let library = package.name.replace('-', "_");
        if docs.join(&library).exists() {
            api.extend(listing::read(&docs, &library)?);
        }
    }
    Ok(api)
}
