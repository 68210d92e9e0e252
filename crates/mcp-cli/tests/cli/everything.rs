//! Against `@modelcontextprotocol/server-everything`, named in an `mcp.json`.

use mcp_tests::tools;
use serde_json::json;

use crate::rig::{MCPCTL, User};

fn user() -> User {
    let (user, server) = (User::new(), tools::npm_program("mcp-server-everything"));
    let arguments: Vec<_> = server.get_args().map(|word| word.to_str()).collect();
    let everything = json!({"command": server.get_program().to_str(), "args": arguments, "env": {"TEAM": "team-a"}});
    let bridged = json!({"command": MCPCTL, "args": ["bridge", "everything"]});
    user.write(
        "../.cursor/mcp.json",
        &json!({"mcpServers": {"everything": everything, "bridged": bridged}}).to_string(),
    );
    user
}

#[test]
#[ignore = "needs Node"]
fn every_command_works() {
    let user = user();
    assert!(user.out(&["info", "everything"]).contains("Revision      2025-11-25\n"));
    let tables = user.out(&["list", "everything"]);
    for start in ["get-sum ", "args-prompt ", "demo://resource/static/", "demo://resource/dynamic/text/{resourceId} "] {
        assert!(tables.lines().any(|line| line.starts_with(start)), "{start} is not in {tables}");
    }
    assert_eq!(user.out(&["call", "everything", "get-sum", "a=2", "b=3.5"]), "The sum of 2 and 3.5 is 5.5.\n");
    assert!(user.out(&["call", "everything", "get-env"]).contains(r#""TEAM": "team-a""#));
    let weather = user.json(&["call", "everything", "get-structured-content", "location=Chicago"]);
    assert!(weather["structuredContent"]["temperature"].is_number());
    assert_eq!(user.run(&["call", "everything", "get-sum", "a=two"]).code, 1);
    assert!(user.out(&["read", "everything", "demo://resource/dynamic/text/3"]).starts_with("Resource 3"));
    assert_eq!(user.out(&["prompt", "everything", "args-prompt", "city=Oslo"]), "user:\n  What's weather in Oslo?\n");
    let listening = user.run(&["listen", "everything", "demo://resource/dynamic/text/3", "--count", "0"]);
    assert!(
        listening.code == 0 && listening.err.contains("resources, demo://resource/dynamic/text/3."),
        "{listening:?}"
    );
}

#[test]
#[ignore = "needs Node"]
fn its_task_is_followed() {
    assert!(user().out(&["call", "everything", "simulate-research-query", "topic=tides"]).contains("Report: tides"));
}

#[test]
#[ignore = "needs Node"]
fn its_form_is_asked_at_the_terminal_also_in_the_modern_revision_through_the_bridge() {
    let user = user();
    for (server, revision) in [("everything", "2025-11-25"), ("bridged", "2026-07-28")] {
        let mut call = user.at_terminal(&["call", server, "trigger-elicitation-request", "--revision", revision]);
        call.reply("Answer?", "y\nuser-a\n\n\nnobody\n");
        // Empty lines take the defaults, and those left over are no answer to the last question.
        let outcome = call.reply("Type a valid email.", &format!("{}y\n", "\n".repeat(30))).finish();
        assert!(outcome.out.contains("user-a") && outcome.out.contains("Monica"), "{outcome:?}");
    }
}
