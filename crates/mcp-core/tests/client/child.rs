use std::time::Duration;

use mcp_core::transport::ChildProcess;
use mcp_core::{Error, Revision, TransportError};
use serde_json::json;

use crate::peer::*;

/// A legacy server that runs `before` first, `on_probe` for the probe and `after` at the end of its input.
/// Its tools give `$REPLY`, which is its process id unless `before` sets it.
fn server(before: &str, on_probe: &str, after: &str) -> ChildProcess {
    ChildProcess::new("sh").arg("-c").arg(script(before, on_probe, after))
}

fn script(before: &str, on_probe: &str, after: &str) -> String {
    format!(
        r#"REPLY=$$; {before}
        while read -r line; do
          id=${{line#*'"id":'}}; start='{{"jsonrpc":"2.0","id":'${{id%%,*}}
          case $line in
            *server/discover*) {on_probe};;
            *'"initialize"'*) echo "$start"',"result":{}}}';;
            *'"crash"'*) echo 'out of memory' >&2; exit 3;;
            *'"mute"'*) exec sleep 600 >&-;;
            *tools/call*) echo "$start"',"result":{{"content":[{{"type":"text","text":"'"$REPLY"'"}}]}}}}';;
          esac
        done; {after}"#,
        initialize_result(LEGACY),
    )
}

const REFUSE: &str = r#"echo "$start"',"error":{"code":-32601,"message":"no"}}'"#;

/// A zombie counts as gone only if it is not ours to reap.
async fn wait_until_gone(pid: &str, is_ours: bool) {
    for _ in 0..600 {
        let state = match std::fs::read_to_string(format!("/proc/{pid}/stat")) {
            Ok(stat) => stat.rsplit(") ").next().unwrap().chars().next(),
            Err(_) => rustix::process::test_kill_process(rustix::process::Pid::from_raw(pid.parse().unwrap()).unwrap())
                .ok()
                .map(|()| 'R'),
        };
        if state.is_none() || (state == Some('Z') && !is_ours) {
            return;
        }
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    panic!("process {pid} is still there");
}

#[tokio::test]
async fn a_banner_is_skipped_and_the_environment_is_as_asked() {
    let (lines, record) = Seen::new();
    let before = r#"echo Welcome; head -c 300000 /dev/zero >&2; printf '\n\377ready\r\n' >&2; REPLY="$KEY:$CARGO_PKG_NAME$HOME:$(pwd)""#;
    let command = server(before, REFUSE, "").env("KEY", "k").env_remove("HOME").current_dir("/");
    let client = builder().connect(command.on_stderr(move |line| record(line.to_owned()))).await.unwrap();
    assert_eq!(client.call("a", ()).await.unwrap().text(), "k::/");
    client.close().await;
    assert_eq!(lines.all().last().unwrap(), "\u{fffd}ready");
}

#[tokio::test]
async fn only_a_command_or_a_server_that_is_told_to_inherits_the_whole_environment() {
    // Cargo sets the package's name for the test, so it stands for a secret.
    let before = r#"REPLY="$CARGO_PKG_NAME:$KEY:${HOME+home}""#;
    let process = || server(before, REFUSE, "").env("KEY", "k");
    let command = || {
        let mut command = std::process::Command::new("sh");
        command.arg("-c").arg(script(before, REFUSE, "")).env("KEY", "k");
        ChildProcess::from(command)
    };
    let cases = [
        (process(), ":k:home"),
        (process().env_remove("HOME"), ":k:"),
        (process().inherit_env(), "mcp-core:k:home"),
        (process().env_remove("CARGO_PKG_NAME").inherit_env(), ":k:home"),
        (command(), "mcp-core:k:home"),
        (command().minimal_env(), ":k:home"),
    ];
    for (server, expected) in cases {
        let client = builder().connect(server).await.unwrap();
        assert_eq!(client.call("a", ()).await.unwrap().text(), expected);
        client.call("crash", ()).await.unwrap_err();
        assert_eq!(client.call("a", ()).await.unwrap().text(), expected, "after a restart");
        client.close().await;
    }
}

#[tokio::test]
async fn an_early_exit_gives_the_status_and_the_end_of_stderr() {
    let mut command = std::process::Command::new("sh");
    command.args(["-c", "seq 50 >&2; echo 'API_KEY is not set' >&2; exit 1"]);
    let error = builder().connect(command).await.unwrap_err();
    let Error::Transport(TransportError::Exited { status, stderr, .. }) = &error else { panic!("{error:?}") };
    assert_eq!((status.code(), stderr.len()), (Some(1), 10));
    assert!(error.to_string().ends_with("API_KEY is not set"), "{error}");
}

#[tokio::test]
async fn a_missing_program_is_named() {
    let error = builder().connect(ChildProcess::new("no-such-mcp-server")).await.unwrap_err();
    assert!(matches!(error, Error::Transport(TransportError::Unreachable(_))));
    assert!(error.to_string().contains("`no-such-mcp-server`"), "{error}");
    let error = builder().connect(ChildProcess::new("sh").current_dir("no-such-folder")).await.unwrap_err();
    assert!(error.to_string().contains("no-such-folder"), "{error}");
}

#[tokio::test]
async fn a_server_that_the_probe_ends_is_started_again() {
    for on_probe in ["exit 1", &format!("{REFUSE}; exit 1")] {
        let client = builder().connect(server("", on_probe, "")).await.unwrap();
        assert_eq!(client.revision(), Revision::V2025_11_25);
        client.call("a", ()).await.unwrap();
    }
}

#[tokio::test]
async fn a_crash_fails_its_call_and_the_next_call_restarts_the_server() {
    let exited = |result| matches!(result, Err(Error::Transport(TransportError::Exited { stderr, .. })) if stderr == ["out of memory"]);
    // The grandchild keeps the pipes open, so only the exit itself shows the crash.
    let client = builder().connect(server("sleep 600 & REPLY=$!", REFUSE, "")).await.unwrap();
    let grandchild = client.call("a", ()).await.unwrap().text();
    assert!(exited(client.call("crash", ()).await));
    assert!(matches!(client.closed().await, TransportError::Exited { status, .. } if status.code() == Some(3)));
    assert_ne!(client.call("a", ()).await.unwrap().text(), grandchild);
    wait_until_gone(&grandchild, false).await;

    let client = builder().connect(server("", REFUSE, "").restart(false)).await.unwrap();
    assert!(exited(client.call("crash", ()).await));
    assert!(exited(client.call("a", ()).await));
}

#[tokio::test]
async fn closing_lets_the_server_finish() {
    let (lines, record) = Seen::new();
    let command = server("", REFUSE, "sleep 0.2; seq 100000; echo saved >&2").shutdown_grace(Duration::from_secs(60));
    let client = builder().connect(command.on_stderr(move |line| record(line.to_owned()))).await.unwrap();
    client.close().await;
    assert_eq!(lines.all(), ["saved"]);
    assert!(matches!(client.call("a", json!({})).await, Err(Error::Transport(TransportError::Closed))));
}

#[tokio::test]
async fn dropping_ends_a_tree_that_ignores_every_hint() {
    let stubborn = server(r#"trap '' TERM; sleep 600 & REPLY="$$ $!""#, REFUSE, "sleep 600");
    let client = builder().connect(stubborn.shutdown_grace(Duration::from_millis(50))).await.unwrap();
    let pids = client.call("a", ()).await.unwrap().text();
    drop(client);
    let (child, grandchild) = pids.split_once(' ').unwrap();
    wait_until_gone(child, true).await;
    wait_until_gone(grandchild, false).await;
}

#[test]
fn the_tree_ends_with_the_runtime() {
    let runtime = || tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let (_client, grandchild) = runtime().block_on(async {
        let client = builder().connect(server("sleep 600 & REPLY=$!", REFUSE, "sleep 600")).await.unwrap();
        let grandchild = client.call("a", ()).await.unwrap().text();
        (client, grandchild)
    });
    runtime().block_on(wait_until_gone(&grandchild, false));
}

#[tokio::test]
async fn a_server_that_closes_its_output_and_lives_on_fails_the_call_and_is_ended() {
    let mute = server("", REFUSE, "").shutdown_grace(Duration::from_millis(50));
    let client = builder().connect(mute).await.unwrap();
    let pid = client.call("a", ()).await.unwrap().text();
    assert!(matches!(client.call("mute", ()).await, Err(Error::Transport(TransportError::Closed))));
    wait_until_gone(&pid, true).await;
}

#[tokio::test]
async fn a_server_that_never_answers_is_ended_when_connecting_gives_up() {
    let (lines, record) = Seen::new();
    let silent = server("echo $$ >&2; exec sleep 600", REFUSE, "").shutdown_grace(Duration::ZERO);
    let connecting = tokio::spawn(builder().connect(silent.on_stderr(move |line| record(line.to_owned()))));
    while lines.all().is_empty() {
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    tokio::time::pause();
    assert!(matches!(connecting.await.unwrap(), Err(Error::Timeout(_))));
    tokio::time::resume();
    wait_until_gone(&lines.all()[0], true).await;
}
