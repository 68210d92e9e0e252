//! Serving legacy clients with nothing stored.
//!
//! A client that can be asked for input, or that declares extensions, gets a session id that describes it:
//! `1.NONCE.REVISION.FLAGS.OWNER[.EXTENSIONS]`. The id grants nothing, so it is not sealed: its holder could as well
//! declare anything in `initialize`. Answers and cancellations are matched by principal as well.

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use mcp_core::json::RawJson;
use mcp_core::server::{Principal, Session};
use mcp_core::{Revision, unguessable_id};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

const FORMAT: &str = "1";
const MAX_EXTENSION_BYTES: usize = 384;
const MAX_LENGTH: usize = 128 + MAX_EXTENSION_BYTES / 3 * 4;

/// A letter for each capability that an ask depends on.
const FLAGS: [(char, &[&str]); 7] = [
    ('e', &["elicitation"]),
    ('f', &["elicitation", "form"]),
    ('u', &["elicitation", "url"]),
    ('s', &["sampling"]),
    ('t', &["sampling", "tools"]),
    ('c', &["sampling", "context"]),
    ('r', &["roots"]),
];

/// `None` if the client declares nothing that a handler could use, and so needs no id.
pub(super) fn describe(session: &Session, owner: Option<&Principal>) -> Option<String> {
    let capabilities: Value = session.capabilities.as_ref()?.parse().ok()?;
    let is_declared = |path: &[&str]| path.iter().fold(&capabilities, |value, key| &value[key]).is_object();
    let flags: String = FLAGS.iter().filter(|(_, path)| is_declared(path)).map(|(flag, _)| flag).collect();
    let extensions = describe_extensions(&capabilities).unwrap_or_default();
    let nonce = (!flags.is_empty() || !extensions.is_empty()).then(unguessable_id)?;
    let owner = owner.map(|owner| fingerprint(&nonce, owner.stored_owner())).unwrap_or_default();
    Some(format!("{FORMAT}.{nonce}.{}.{flags}.{owner}{extensions}", session.revision))
}

/// The last field, with as many of the extensions as fit.
fn describe_extensions(capabilities: &Value) -> Option<String> {
    let (mut kept, mut room) = (capabilities["extensions"].as_object()?.clone(), MAX_EXTENSION_BYTES);
    kept.retain(|id, settings| {
        room.checked_sub(json!({ id: settings }).to_string().len()).inspect(|left| room = *left).is_some()
    });
    (!kept.is_empty()).then(|| format!(".{}", BASE64_URL_SAFE_NO_PAD.encode(Value::Object(kept).to_string())))
}

/// The session that `id` describes, unless it is not one of ours or is another principal's.
pub(super) fn recall(id: &str, caller: Option<&Principal>) -> Option<Session> {
    let fields: Vec<_> = (id.len() <= MAX_LENGTH).then_some(id)?.split('.').collect();
    let [FORMAT, nonce, revision, flags, owner, ref extensions @ ..] = fields[..] else { return None };
    // An id from before owners had tenants has the fingerprint of the key.
    let is_owner =
        |who: &Principal| [who.stored_owner(), who.key()].iter().any(|name| fingerprint(nonce, name) == owner);
    if !owner.is_empty() && !caller.is_some_and(is_owner) {
        return None;
    }
    let mut capabilities = json!({});
    for (_, path) in FLAGS.iter().filter(|(flag, _)| flags.contains(*flag)) {
        *path.iter().fold(&mut capabilities, |value, key| &mut value[key]) = json!({});
    }
    if !extensions.is_empty() {
        let text = BASE64_URL_SAFE_NO_PAD.decode(extensions.join(".")).ok()?;
        capabilities["extensions"] = Value::Object(serde_json::from_slice(&text).ok()?);
    }
    let mut session = Session::new(Revision::parse(revision).filter(|revision| !revision.is_modern())?);
    session.capabilities = RawJson::new(&capabilities).ok();
    Some(session)
}

fn fingerprint(nonce: &str, owner: &str) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(&Sha256::new().chain_update(nonce).chain_update(owner).finalize()[..9])
}
