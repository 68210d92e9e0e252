//! Starting a server through a script, as `npx` does.

use mcp::prelude::*;

use crate::SERVER;

#[tokio::test]
async fn a_script_is_found_gets_its_arguments_as_text_and_has_the_variables_that_programs_need() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("launch.cmd"), format!("@\"{SERVER}\" %*\r\n")).unwrap();
    let arguments = ["two words", "a&echo injected", "a|b", "<a>", "", r"C:\a folder\"];
    let script = ChildProcess::new(folder.path().join("launch")).args(arguments);
    let client = Client::builder("test", "1.0.0").connect(script).await.unwrap();
    let (given, names): (Vec<String>, Vec<String>) = client.call("surroundings", ()).await.unwrap().parse().unwrap();
    assert_eq!(given, arguments);
    let has = |wanted: &str| names.iter().any(|name| name.eq_ignore_ascii_case(wanted));
    assert!(has("SYSTEMROOT") && has("APPDATA") && !has("CARGO_PKG_NAME"), "{names:?}");
    client.close().await;
}
