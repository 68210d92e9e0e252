//! Checks what users get when they turn features off.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};

use crate::{cargo, crates, read, root, run};

const MOST_CRATES: usize = 60;
const HTTP_CRATES: &[&str] = &["http", "httparse", "h2", "hyper", "axum", "reqwest", "rustls"];
/// Each other set of syn's features would build every derive macro again, and then all that uses one. Only macros
/// see these, so no missing feature of a library is hidden.
const SAME_SYN: [&str; 2] = ["--package=mcp-macros", "--features=syn/extra-traits,syn/fold,syn/visit,syn/visit-mut"];

/// `mcp-core` without its default features must stay small, and free of HTTP.
pub(super) fn check_footprint() -> Result<()> {
    let tree = read(&mut cargo("tree --package mcp-core --no-default-features --edges normal,build --prefix none"))?;
    let crates: BTreeSet<Vec<&str>> = tree.lines().map(|line| line.split(' ').take(2).collect()).collect();
    let names: Vec<&str> = crates.iter().map(|words| words[0]).filter(|name| *name != "mcp-core").collect();
    println!("mcp-core without default features pulls {} crates", names.len());
    ensure!(names.len() <= MOST_CRATES, "the limit is {MOST_CRATES}: {}", names.join(" "));
    let http: Vec<_> = names.iter().filter(|name| HTTP_CRATES.contains(name)).collect();
    ensure!(http.is_empty(), "it must not pull {http:?}");
    Ok(())
}

/// Compiles each published crate with no feature, and with each feature alone.
pub(super) fn check_each() -> Result<()> {
    for package in crates::published(root())? {
        for feature in [""].into_iter().chain(package.features.keys().map(String::as_str)) {
            println!("{} [{feature}]", package.name);
            let mut check = cargo("check --quiet --no-default-features");
            check.args(["--package", &package.name]);
            if !feature.is_empty() {
                check.arg(format!("--features={}/{feature}", package.name));
            }
            if package.name != "mcp-macros" {
                check.args(SAME_SYN);
            }
            run(&mut check)?;
        }
    }
    Ok(())
}
