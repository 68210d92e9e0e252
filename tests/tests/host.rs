//! A host as a real process: signals, the end of input, health routes and configuration.

#![cfg(unix)]

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::process::{Command, Stdio};

use mcp::prelude::*;
use mcp::transport::Lines;
use mcp::types::ElicitAction;
use mcp::{Result, Revision};
use mcp_tests::raw::{Connection, Request, Session};
use mcp_tests::{PATIENCE, Program, eventually, free_address};
use rustix::process::{Pid, Signal, kill_process};
use tokio::sync::mpsc;
use tokio::task::JoinHandle;

const ORDERLY_END: &str = "worker stopped\ndisposed: Success\n";
const MOUNTS: [&str; 2] = ["--http", "--axum"];

fn server(variables: &[(&str, &str)]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_draining-server"));
    // No limit is reached on a busy machine, unless the test sets it.
    command.envs([("MCP_LIMITS_SHUTDOWN_DRAIN", "100s"), ("MCP_LIMITS_END_OF_INPUT_DRAIN", "100s")]);
    command.envs(variables.iter().copied());
    command
}

fn on_http(mount: &str, variables: &[(&str, &str)]) -> (Program, SocketAddr) {
    let address = free_address();
    (Program::listening(server(variables).arg(mount).arg(address.to_string()), address), address)
}

async fn connect(address: SocketAddr) -> Result<Client> {
    Client::builder("test", "1.0.0").revision(Revision::V2026_07_28).connect(format!("http://{address}/mcp")).await
}

/// Starts `request`, and waits for its first notification, which shows that it is running.
async fn begin<T: Send + 'static>(client: &Client, request: impl Future<Output = T> + Send + 'static) -> JoinHandle<T> {
    let (tell, mut heard) = mpsc::unbounded_channel();
    let _listening = client.on_any_notification(move |_| tell.send(()).unwrap_or_default());
    let running = tokio::spawn(request);
    heard.recv().await;
    running
}

async fn interrupt_a_call_and_a_listen_stream(client: &Client, interrupt: impl FnOnce()) -> Result<()> {
    let filter = json!({"notifications": {"toolsListChanged": true}});
    let stream = begin(client, client.request_raw("subscriptions/listen", filter)).await;
    let call = begin(client, client.call("linger", ()).once()).await;
    interrupt();
    assert!(matches!(call.await.unwrap()?, mcp::client::Round::Complete(result) if result.text() == "replied"));
    assert!(stream.await.unwrap()?.as_str().contains("subscriptionId"));
    Ok(())
}

#[tokio::test]
async fn a_signal_loses_no_reply_on_stdio() -> Result<()> {
    for signal in [Signal::TERM, Signal::INT] {
        let mut command = tokio::process::Command::from(server(&[]));
        command.arg("--stdio").stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.kill_on_drop(true).spawn()?;
        let pipes = Lines::new(child.stdout.take().unwrap(), child.stdin.take().unwrap());
        let client = Client::builder("test", "1.0.0").revision(Revision::V2026_07_28).connect(pipes).await?;
        let pid = Pid::from_raw(child.id().unwrap() as i32).unwrap();
        interrupt_a_call_and_a_listen_stream(&client, || kill_process(pid, signal).unwrap()).await?;
        let ended = child.wait_with_output().await?;
        assert_eq!((ended.status.code(), &*String::from_utf8_lossy(&ended.stderr)), (Some(0), ORDERLY_END));
    }
    Ok(())
}

#[tokio::test]
async fn sigterm_loses_no_reply_on_http() -> Result<()> {
    for mount in MOUNTS {
        let (mut program, address) = on_http(mount, &[]);
        let client = connect(address).await?;
        interrupt_a_call_and_a_listen_stream(&client, || program.signal(Signal::TERM)).await?;
        assert_eq!((program.wait().code(), &*program.output()), (Some(0), ORDERLY_END));
    }
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_legacy_client_can_still_answer_after_sigterm() -> Result<()> {
    let agree = async |_| {
        Ok(ElicitResult::new(ElicitAction::Accept)
            .with_content([("ok".into(), json!(true))].into_iter().collect::<mcp::json::JsonObject>()))
    };
    for (mount, sessions) in MOUNTS.into_iter().flat_map(|mount| [(mount, "true"), (mount, "false")]) {
        let (mut program, address) = on_http(mount, &[("MCP_HTTP_SESSIONS", sessions)]);
        let client = Client::builder("test", "1.0.0").revision(Revision::V2025_11_25).on_elicit(agree);
        let client = client.connect(format!("http://{address}/mcp")).await?;
        // Only a stored session has logging, so this shows that the variable overrides the code.
        assert_eq!(client.server().capabilities.logging.is_some().to_string(), sessions);
        client.list_tools().await?;
        let call = begin(&client, client.call("ask_late", ())).await;
        program.signal(Signal::TERM);
        assert_eq!(call.await.unwrap()?.text(), "true");
        assert_eq!((program.wait().code(), &*program.output()), (Some(0), ORDERLY_END));
    }
    Ok(())
}

#[tokio::test]
async fn after_sigterm_a_server_that_the_network_reaches_is_unready_and_goes_on_serving() -> Result<()> {
    for (mount, ip, variable) in [("--http", "0.0.0.0", "UNUSED"), ("--axum", "127.0.0.1", "MCP_HTTP_PUBLIC_URL")] {
        let address = free_address();
        let url = format!("http://{address}/mcp");
        let mut command = server(&[(variable, &url), ("MCP_HTTP_LIMITS__SHUTDOWN_DELAY", "1h")]);
        let mut program = Program::listening(command.arg(mount).arg(format!("{ip}:{}", address.port())), address);
        assert_eq!(get(address, "/health/ready").0, 200);
        program.signal(Signal::TERM);
        eventually("it is no longer ready", || get(address, "/health/ready").0 == 503);
        let client = connect(address).await?;
        let pid = Pid::from_raw(program.id().cast_signed()).unwrap();
        let filter = json!({"notifications": {"toolsListChanged": true}});
        let _stream = begin(&client, client.request_raw("subscriptions/listen", filter)).await;
        assert_eq!(client.call("linger", json!({"seconds": 0})).await?.text(), "replied");
        // The first few may be taken for echoes of the earlier signal.
        eventually("Ctrl-C ends the delay", || {
            kill_process(pid, Signal::INT).unwrap();
            program.output().contains("worker stopped")
        });
        assert_eq!(program.wait().code(), Some(0));
    }
    Ok(())
}

#[test]
fn more_streams_than_descriptors_leave_room_for_health_checks_and_tasks() {
    let address = free_address();
    let mut command = Command::new("sh");
    command.args(["-c", r#"ulimit -n 256 && exec "$0" --http "$1""#, env!("CARGO_BIN_EXE_cluster-server")]);
    let _program = Program::listening(command.arg(address.to_string()), address);
    let log = tempfile::NamedTempFile::new().unwrap();
    let mut working = Connection::open(address);
    let job = working.ask(&Request::call("job", json!({"log": log.path(), "steps": 100, "ms": 10})));
    eventually("the job has begun", || log.as_file().metadata().unwrap().len() > 0);
    let _streams: Vec<_> = (0..300)
        .map(|_| {
            let mut stream = Connection::open(address);
            assert_eq!(stream.send(&Request::listen("file:///a")), 200);
            stream
        })
        .collect();
    assert_eq!(get(address, "/health/live").0, 200);
    let status = || {
        let request = Request::modern("tasks/get", json!({"taskId": job["result"]["taskId"]}));
        Connection::open(address).ask(&request)["result"].take()
    };
    eventually("the job has ended", || status()["status"] != "working");
    assert_eq!(status()["result"]["content"][0]["text"], "done");
}

#[tokio::test]
async fn a_call_that_hangs_does_not_keep_the_process() -> Result<()> {
    for mount in MOUNTS {
        let limits = [("MCP_LIMITS_SHUTDOWN_DRAIN", "100ms"), ("MCP_LIMITS_END_OF_INPUT_DRAIN", "100ms")];
        let (mut program, address) = on_http(mount, &limits);
        let client = connect(address).await?;
        let _call = begin(&client, client.call("hang", ())).await;
        program.signal(Signal::TERM);
        assert_eq!(program.wait().code(), Some(0));
        assert!(program.output().contains("disposed: Cancelled\n"));
    }
    Ok(())
}

#[tokio::test]
async fn ctrl_c_cuts_a_drain_short_and_a_second_sigterm_does_not() -> Result<()> {
    for mount in MOUNTS {
        let (mut program, address) = on_http(mount, &[("MCP_LIMITS_SHUTDOWN_DRAIN", "1h")]);
        let client = connect(address).await?;
        let _hanging = begin(&client, client.call("hang", ())).await;
        let lingering = begin(&client, client.call("linger", ())).await;
        program.signal(Signal::TERM);
        program.signal(Signal::TERM);
        assert_eq!(lingering.await.unwrap()?.text(), "replied");
        // The first few may be taken for echoes of the earlier signal.
        let pid = Pid::from_raw(program.id().cast_signed()).unwrap();
        eventually("Ctrl-C takes effect", || {
            kill_process(pid, Signal::INT).unwrap();
            program.output().contains("at Ctrl-C")
        });
        assert_eq!(program.wait().code(), Some(0));
        // The warning about the call may come before or after its clean-up.
        let output: String = program.output().split_inclusive('\n').filter(|line| !line.contains("WARN")).collect();
        assert!(output.ends_with("transaction: Cancelled\nworker stopped\ndisposed: Cancelled\n"), "{output}");
    }
    Ok(())
}

#[test]
fn the_end_of_input_answers_what_was_read_and_logs_only_to_stderr() {
    let meta = json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": {},
    });
    let params = json!({"name": "linger", "arguments": {"seconds": 0}, "_meta": meta});
    let mut command = server(&[("MCP_LOG_FILTER", "mcp=debug")]);
    command.arg("--stdio").stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    let request = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params});
    writeln!(child.stdin.take().unwrap(), "{request}").unwrap();
    let ended = child.wait_with_output().unwrap();
    let reply: serde_json::Value = serde_json::from_slice(&ended.stdout).unwrap();
    assert_eq!((ended.status.code(), &reply["result"]["content"][0]["text"]), (Some(0), &json!("replied")));
    let log = String::from_utf8(ended.stderr).unwrap();
    assert!(log.contains(r#"gen_ai.tool.name="linger""#) && log.ends_with(ORDERLY_END), "{log}");
}

#[test]
fn a_stored_session_that_expires_reports_how_long_it_lasted() {
    let (program, address) =
        on_http("--http", &[("MCP_LOG_FILTER", "mcp=debug"), ("MCP_HTTP_LIMITS__SESSION_IDLE", "1s")]);
    Session::open(&mut Connection::open(address));
    let seconds =
        || program.output().split_once("a session ended duration=")?.1.split_once("s\n")?.0.parse::<f64>().ok();
    eventually("the session has ended", || seconds().is_some());
    assert!((1.0..PATIENCE.as_secs_f64()).contains(&seconds().unwrap()));
}

#[test]
fn the_run_of_a_task_is_reported_beside_the_call_that_made_it() {
    let (mut command, address) = (Command::new(env!("CARGO_BIN_EXE_stress")), free_address());
    let program =
        Program::listening(command.args(["serve", &address.to_string()]).env("MCP_LOG_FILTER", "mcp=debug"), address);
    Connection::open(address).send(&Request::call("job", json!({"seconds": 0})));
    let is_report = |line: &&str| line.contains(r#"gen_ai.tool.name="job""#) && line.contains("ended elapsed");
    eventually("both have ended", || program.output().lines().filter(is_report).count() == 2);
}

/// The status and the body, for a request that came through a proxy.
fn get(address: SocketAddr, path: &str) -> (u16, String) {
    let (mut socket, mut reply) = (TcpStream::connect(address).unwrap(), String::new());
    write!(socket, "GET {path} HTTP/1.1\r\nHost: mcp.example.com\r\nConnection: close\r\n\r\n").unwrap();
    socket.read_to_string(&mut reply).unwrap();
    (reply[9..12].parse().unwrap(), reply.split_once("\r\n\r\n").unwrap().1.into())
}

#[tokio::test]
async fn health_routes_report_the_checks_and_keep_the_cause_in_the_log() -> Result<()> {
    for mount in MOUNTS {
        let (program, address) = on_http(mount, &[]);
        assert_eq!(get(address, "/health/ready"), (200, r#"{"healthy":true,"checks":{"cable":true}}"#.into()));
        connect(address).await?.call("unplug", ()).await?;
        assert_eq!(get(address, "/health/ready"), (503, r#"{"healthy":false,"checks":{"cable":false}}"#.into()));
        assert_eq!(get(address, "/health/live").0, 200);
        assert!(program.output().contains("the cable is out"));
    }
    Ok(())
}

#[test]
fn the_public_url_comes_from_configuration() {
    let (_program, address) = on_http("--http", &[]);
    assert_eq!(get(address, "/mcp").0, 403);
    let (_program, address) = on_http("--http", &[("MCP_HTTP_PUBLIC_URL", "https://mcp.example.com/mcp")]);
    assert_ne!(get(address, "/mcp").0, 403);
}

#[test]
fn a_bad_http_setting_names_its_key_and_source() {
    for (variable, value, key) in [
        ("MCP_HTTP_PUBLIC_URL", "mcp.example.com", "public_url"),
        ("MCP_HTTP_ALLOWED_ORIGINS", "https://a.example,nonsense", "allowed_origins"),
        ("MCP_HTTP_LIMITS__KEEP_ALIVE", "0s", "limits.keep_alive"),
    ] {
        let mut program = Program::start(server(&[(variable, value)]).args(["--http", "127.0.0.1:0"]));
        assert_eq!(program.wait().code(), Some(1));
        assert!(program.output().contains(&format!("bad setting `http.{key}` in the variable {variable}: ")));
    }
}
