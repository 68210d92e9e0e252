use mcp_core::server::{Context, NoArguments, Outcome, ServerTool, ToolError};
use mcp_core::types::InputRequest;
use serde_json::json;
use tokio::sync::mpsc;

use crate::peer::tools::Message;
use crate::peer::*;

fn report(ctx: &Context, outcomes: &mpsc::UnboundedSender<Outcome>) {
    let outcomes = outcomes.clone();
    ctx.defer(async move |outcome| Ok(outcomes.send(outcome)?));
}

#[tokio::test]
async fn clean_up_knows_the_outcome_and_runs_before_the_reply() {
    let (sender, mut outcomes) = mpsc::unbounded_channel();
    let server = server_of(ServerTool::new("end", move |Message { message }, ctx: Context| {
        report(&ctx, &sender);
        async move {
            match message.as_str() {
                "error" => Err(ToolError::new("no")),
                "panic" => panic!("no"),
                "ask" => Err(ctx.input_required([("where", InputRequest::ListRoots)], None)),
                "failed commit" => {
                    ctx.defer(async |_| Err(ToolError::new("The commit failed.")));
                    Ok(())
                }
                "hang" => {
                    ctx.progress(0.0, None).await;
                    std::future::pending().await
                }
                _ => Ok(()),
            }
        }
    }));
    let mut peer = Peer::new(&server, MODERN).await;
    let cases =
        [("ok", Outcome::Success), ("error", Outcome::Error), ("panic", Outcome::Panic), ("ask", Outcome::InputRound)];
    for (message, expected) in cases {
        peer.call("end", json!({ "message": message })).await;
        assert_eq!(outcomes.try_recv(), Ok(expected));
    }
    assert_eq!(text(&peer.call("end", json!({"message": "failed commit"})).await), "The commit failed.");
    assert_eq!(outcomes.try_recv(), Ok(Outcome::Error));

    let params = json!({"name": "end", "arguments": {"message": "hang"}, "_meta": {"progressToken": 1}});
    let id = peer.start("tools/call", params).await;
    peer.next().await;
    peer.cancel(&id).await;
    assert_eq!(outcomes.recv().await, Some(Outcome::Cancelled));
}

#[tokio::test]
async fn the_clean_up_of_a_cancelled_blocking_handler_waits_for_it() {
    let (sender, mut outcomes) = mpsc::unbounded_channel();
    let server = server_of(ServerTool::blocking("block", move |_: NoArguments, ctx| {
        report(&ctx, &sender);
        ctx.block_on(ctx.progress(0.0, None));
        ctx.block_on(ctx.ended());
        std::thread::sleep(std::time::Duration::from_millis(20));
        Ok(sender.send(if ctx.is_cancelled() { Outcome::Success } else { Outcome::Error })?)
    }));
    let mut peer = Peer::new(&server, MODERN).await;
    let id = peer.start("tools/call", json!({"name": "block", "_meta": {"progressToken": 1}})).await;
    peer.next().await;
    peer.cancel(&id).await;
    assert_eq!([outcomes.recv().await, outcomes.recv().await], [Some(Outcome::Success), Some(Outcome::Cancelled)]);
}
