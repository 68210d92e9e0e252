//! All fuzz targets in one program, which `FUZZ_TARGET` chooses from. Each has its first inputs in `seeds.toml`.
//!
//! A target fails by a panic, by taking 10 seconds or 2 GiB, or by breaking a property that it asserts.

#![no_main]

mod documents;
mod headers;
mod messages;
mod schemas;
mod serving;

use std::sync::LazyLock;

static TARGET: LazyLock<fn(&[u8])> =
    LazyLock::new(|| match std::env::var("FUZZ_TARGET").unwrap_or_default().as_str() {
        "arguments" => |data| as_text(data, schemas::arguments),
        "challenge" => headers::challenge,
        "frontmatter" => documents::frontmatter,
        "header" => headers::mirrored_value,
        "http" => |data| as_text(data, serving::http),
        "lines" => messages::lines,
        "message" => messages::message,
        "provider" => documents::provider,
        "result" => |data| as_text(data, messages::result),
        "schema" => |data| as_text(data, schemas::schema),
        "stdio" => serving::stdio,
        "template" => |data| as_text(data, schemas::template),
        other => panic!("FUZZ_TARGET={other:?} names no target"),
    });

libfuzzer_sys::fuzz_target!(|data: &[u8]| TARGET(data));

fn as_text(data: &[u8], target: fn(&str)) {
    if let Ok(text) = str::from_utf8(data) {
        target(text);
    }
}

/// The clock is paused, so a wait takes no time. What the work has spawned ends with it.
fn block_on<T>(work: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap().block_on(work)
}

fn is_json(bytes: &[u8]) -> bool {
    str::from_utf8(bytes).is_ok_and(|text| serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok())
}

/// What the file that `headers` includes expects of its crate. No target calls it.
mod util {
    pub fn scope_list(_: Option<&str>) -> Vec<String> {
        unreachable!()
    }
}
