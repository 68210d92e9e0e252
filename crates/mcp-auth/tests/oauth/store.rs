//! The stores, and what they hold from one release to the next.

use std::fs;

use futures_util::FutureExt;
use mcp_auth::{AuthError, ClientIdentity, FileTokenStore, MemoryTokenStore, OAuth, StoreKey, TokenStore};
use serde_json::{Value, json};

use crate::refresh::unattended;
use crate::rig::{Rig, auth_error, call, interactive};

const RECORD_V1: &str = include_str!("../fixtures/record-v1.json");

fn key_for(rig: &Rig) -> StoreKey {
    let mut key = StoreKey::new(&rig.issuer.id, &rig.url);
    key.client = "code ".into();
    key
}

async fn keeps_the_contract(first: impl TokenStore, second: impl TokenStore) {
    let (key, other) = (StoreKey::new("../issuer", "a"), StoreKey::new("../issue", "ra"));
    first.remove(&key).await.unwrap();
    for text in ["a longer record", "short"] {
        first.save(&key, text.into()).await.unwrap();
        assert_eq!(second.load(&key).await.unwrap(), Some(text.into()));
    }
    assert_eq!(second.load(&other).await.unwrap(), None);

    let held = first.lock(&key).await.unwrap();
    second.lock(&other).await.unwrap();
    let mut waiting = second.lock(&key);
    assert!(tokio::time::timeout(std::time::Duration::from_millis(100), &mut waiting).await.is_err());
    first.remove(&key).await.unwrap();
    assert!((&mut waiting).now_or_never().is_none());
    drop(held);
    waiting.await.unwrap();
    assert_eq!(second.load(&key).await.unwrap(), None);
}

#[tokio::test]
async fn both_stores_keep_the_contract() {
    let (memory, folder) = (MemoryTokenStore::new(), tempfile::tempdir().unwrap());
    keeps_the_contract(memory.clone(), memory).await;
    let file = || FileTokenStore::new(folder.path().join("not/yet"));
    keeps_the_contract(file(), file()).await;
}

#[tokio::test]
async fn files_are_private_and_last_until_sign_out() {
    let (rig, home) = (Rig::start().await, tempfile::tempdir().unwrap());
    let folder = home.path().join("tokens");
    rig.connect(interactive().store(FileTokenStore::new(&folder))).await.unwrap();
    #[cfg(unix)]
    {
        let mode = |path| std::os::unix::fs::MetadataExt::mode(&fs::metadata(path).unwrap()) & 0o777;
        let files: Vec<_> = fs::read_dir(&folder).unwrap().map(|entry| mode(entry.unwrap().path())).collect();
        assert_eq!((mode(folder.clone()), files), (0o700, vec![0o600, 0o600]));
    }
    let later = unattended().store(FileTokenStore::new(&folder));
    rig.connect(later.clone()).await.unwrap();
    later.sign_out(&rig.url).await.unwrap();
    assert!(auth_error(rig.connect(later).await).to_string().contains("nobody is there"));
}

#[tokio::test]
async fn servers_accounts_and_identities_share_no_tokens() {
    let (rig, other, store) = (Rig::start().await, Rig::start().await, MemoryTokenStore::new());
    rig.connect(interactive().store(store.clone())).await.unwrap();
    assert!(other.connect(unattended().store(store.clone())).await.is_err());
    assert!(rig.connect(unattended().store(store.clone()).account("user-b")).await.is_err());
    for id in ["job-a", "job-b", "job-a"] {
        rig.connect_trusting(OAuth::client_credentials(ClientIdentity::new(id).secret("s")).store(store.clone()))
            .await
            .unwrap();
    }
    assert_eq!(rig.issuer.seen("/token").len(), 3);
}

#[tokio::test]
async fn applications_with_metadata_documents_share_no_tokens() {
    let (rig, store) = (Rig::start().await, MemoryTokenStore::new());
    rig.issuer.state().metadata["client_id_metadata_document_supported"] = true.into();
    let [a, b] = ["https://a.example.com/client.json", "https://b.example.com/client.json"];
    for document in [a, b, a] {
        rig.connect(interactive().client_metadata_document(document).store(store.clone())).await.unwrap();
    }
    assert_eq!(rig.issuer.values("/token", "client_id"), [a, b]);
}

#[tokio::test]
async fn a_record_of_format_1_opens_whole() {
    assert_eq!(
        StoreKey::new("https://login.example.com", "https://mcp.example.com/mcp").id(),
        "2514a626798ff8631ae427567c3db72e"
    );
    let (rig, folder) = (Rig::start().await, tempfile::tempdir().unwrap());
    let path = folder.path().join(format!("{}.json", key_for(&rig).id()));
    fs::write(&path, RECORD_V1).unwrap();
    rig.issuer.state().grants.insert("example-refresh-token".into(), json!({"resource": rig.url, "scope": "read"}));

    let client = rig.connect(unattended().store(FileTokenStore::new(folder.path()))).await.unwrap();
    assert_eq!(call(&client, "whoami").await.unwrap(), r#"user-a ["read"]"#);
    let refresh = &rig.issuer.seen("/token")[0];
    assert!(refresh.values["client_secret"] == "example-client-secret" && refresh.headers.contains_key("dpop"));
    let [old, new] = [RECORD_V1, &fs::read_to_string(path).unwrap()].map(|text| text.parse::<Value>().unwrap());
    for kept in ["/registration", "/tokens/scopes", "/tokens/dpop_key"] {
        assert_eq!(old.pointer(kept), new.pointer(kept));
    }
}

#[tokio::test]
async fn a_newer_or_damaged_record_is_refused_and_left_alone() {
    let (rig, store) = (Rig::start().await, MemoryTokenStore::new());
    for (record, problem) in [
        (r#"{"version": 2, "vault": {}}"#, "has format 2"),
        (&RECORD_V1[..200], "is damaged"),
        (&RECORD_V1.replace("1767225600", r#""example-access-token""#), "is damaged"),
    ] {
        store.save(&key_for(&rig), record.into()).await.unwrap();
        let AuthError::Store(message) = auth_error(rig.connect(interactive().store(store.clone())).await) else {
            panic!()
        };
        assert!(message.contains(problem) && !message.contains("example-access-token"), "{message}");
        assert_eq!(store.load(&key_for(&rig)).await.unwrap(), Some(record.into()));
    }
}
