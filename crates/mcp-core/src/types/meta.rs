//! The keys of `_meta` that the protocol reserves.

/// In a request: the revision that it speaks.
pub const PROTOCOL_VERSION: &str = "io.modelcontextprotocol/protocolVersion";
/// In a request: the client's [`Implementation`](super::Implementation).
pub const CLIENT_INFO: &str = "io.modelcontextprotocol/clientInfo";
/// In a request: the [`ClientCapabilities`](super::ClientCapabilities) that hold for it.
pub const CLIENT_CAPABILITIES: &str = "io.modelcontextprotocol/clientCapabilities";
/// In a request: the least severe [`LoggingLevel`](super::LoggingLevel) that the client wants.
pub const LOG_LEVEL: &str = "io.modelcontextprotocol/logLevel";
/// In a request: the token that its progress notifications are to carry.
pub const PROGRESS_TOKEN: &str = "progressToken";
/// In a result: the server's [`Implementation`](super::Implementation).
pub const SERVER_INFO: &str = "io.modelcontextprotocol/serverInfo";
/// In a notification: the id of the `subscriptions/listen` request that it belongs to.
pub const SUBSCRIPTION_ID: &str = "io.modelcontextprotocol/subscriptionId";

/// Whether `key` is spelled as the protocol demands: an optional prefix such as `com.example/`, and a name.
/// The name may have a `/` too, since keys such as `openai/toolInvocation/invoking` are in wide use.
pub(crate) fn is_key(key: &str) -> bool {
    let is_word = |word: &str, inner: &str| {
        let is_alphanumeric = |letter: char| letter.is_ascii_alphanumeric();
        word.starts_with(is_alphanumeric)
            && word.ends_with(is_alphanumeric)
            && word.chars().all(|letter| is_alphanumeric(letter) || inner.contains(letter))
    };
    let is_label = |label: &str| label.starts_with(char::is_alphabetic) && is_word(label, "-");
    let (prefix, name) = key.split_once('/').map_or((None, key), |(prefix, name)| (Some(prefix), name));
    prefix.is_none_or(|prefix| prefix.split('.').all(is_label)) && (name.is_empty() || is_word(name, "-_./"))
}
