//! Where things are.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

/// Read at run time, since cargo does not rebuild this program when a checkout is moved or copied.
pub(crate) fn root() -> &'static Path {
    static XTASK: LazyLock<PathBuf> =
        LazyLock::new(|| path_setting("CARGO_MANIFEST_DIR").expect("run this as `cargo xtask`"));
    XTASK.parent().expect("xtask is inside the workspace")
}

pub(crate) fn target_dir() -> PathBuf {
    path_setting("CARGO_TARGET_DIR").unwrap_or_else(|| root().join("target"))
}

pub(crate) fn spec_dir() -> Option<PathBuf> {
    path_setting("MCP_SPEC_DIR")
}

/// Absolute, since tests run in their own package's folder.
pub(crate) fn path_setting(variable: &str) -> Option<PathBuf> {
    std::path::absolute(std::env::var_os(variable)?).ok()
}
