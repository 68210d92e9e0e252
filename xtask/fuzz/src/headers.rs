//! Header values.

use http::HeaderValue;
use http::header::WWW_AUTHENTICATE;
use mcp::http::headers::{decode, encode};

// This parser is private, and its crate would bring a TLS library into the build.
#[allow(dead_code)]
#[path = "../../../crates/mcp-auth/src/client/challenge.rs"]
mod challenge;

/// Any text survives a header.
pub fn mirrored_value(data: &[u8]) {
    if let Ok(text) = str::from_utf8(data) {
        assert_eq!(decode(&encode(text)).as_deref(), Some(text));
    }
    if let Ok(value) = HeaderValue::from_bytes(data) {
        decode(&value);
    }
}

/// Whatever one `WWW-Authenticate` holds, the next is still read.
pub fn challenge(data: &[u8]) {
    let Ok(value) = HeaderValue::from_bytes(data) else { return };
    let headers = [value, HeaderValue::from_static("Bearer error=next")].map(|value| (WWW_AUTHENTICATE, value));
    assert!(challenge::Demand::parse(&headers.into_iter().collect()).has_error("next"));
}
