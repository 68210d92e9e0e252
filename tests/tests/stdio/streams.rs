//! Standard streams that are pipes, sockets and files.

use std::fs::File;
use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Command, Stdio};

use serde_json::json;

use crate::SERVER;

fn server() -> Command {
    let mut command = Command::new(SERVER);
    command.stderr(Stdio::piped());
    command
}

fn call(name: &str) -> String {
    crate::call(name, name, json!({}))
}

fn text(line: &str) -> String {
    crate::text(&line.parse().expect(line)).to_owned()
}

fn converse(mut input: impl Write, output: impl Read) {
    let mut lines = BufReader::new(output).lines();
    for (name, expected) in [("print", "printed"), ("run_child", "true"), ("print", "printed")] {
        input.write_all(call(name).as_bytes()).unwrap();
        assert_eq!(text(&lines.next().unwrap().unwrap()), expected);
    }
}

#[test]
fn stray_output_and_child_processes_cannot_corrupt_pipes() {
    let mut child = server().arg("--banner").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    converse(child.stdin.take().unwrap(), child.stdout.take().unwrap());
    let ended = child.wait_with_output().unwrap();
    let stderr = String::from_utf8(ended.stderr).unwrap();
    assert!(ended.status.success());
    assert!(["a banner", "a stray line", "from a child"].iter().all(|line| stderr.contains(line)), "{stderr}");
}

/// Node gives its children sockets, not pipes.
#[cfg(unix)]
#[test]
fn sockets_work_as_pipes_do() {
    use std::os::fd::OwnedFd;
    use std::os::unix::net::UnixStream;

    let ((input, stdin), (output, stdout)) = (UnixStream::pair().unwrap(), UnixStream::pair().unwrap());
    let child = server().stdin(OwnedFd::from(stdin)).stdout(OwnedFd::from(stdout)).spawn().unwrap();
    converse(input, output);
    assert!(child.wait_with_output().unwrap().status.success());
}

#[test]
fn files_work_too_and_all_that_was_read_is_answered() {
    let folder = tempfile::tempdir().unwrap();
    let (requests, replies) = (folder.path().join("requests"), folder.path().join("replies"));
    std::fs::write(&requests, call("print").repeat(100)).unwrap();
    let ended = server().stdin(File::open(requests).unwrap()).stdout(File::create(&replies).unwrap()).output().unwrap();
    assert!(ended.status.success());
    assert_eq!(std::fs::read_to_string(replies).unwrap().lines().map(text).collect::<Vec<_>>(), ["printed"; 100]);
}

#[test]
fn it_exits_cleanly_when_nobody_reads_its_replies_any_more() {
    let mut child = server().stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    drop(child.stdout.take());
    let mut input = child.stdin.take().unwrap();
    // A child that another test is starting may hold the pipe open for a moment, and then one reply is not enough.
    while input.write_all(crate::call(1, "echo", json!({"text": "a"})).as_bytes()).is_ok() {}
    assert!(child.wait_with_output().unwrap().status.success());
}
