#![expect(deprecated)]

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::time::Duration;

use mcp_core::Revision;
use mcp_core::server::{
    Caller, Context, InputError, NoArguments, Primitives, ServerPrompt, ServerResource, ServerTool, ToolError,
    ToolOutput,
};
use mcp_core::types::{CreateMessageParams, InputRequest, ListRootsResult, SamplingMessage};
use serde_json::{Value, json};

use crate::peer::tools::Confirm;
use crate::peer::*;

type Counter = Arc<AtomicU32>;

fn yes(_: &Value) -> Value {
    accept(json!({"ok": true}))
}

/// The response, the asks and the counter.
type Conversation = (Value, Vec<Value>, u32);

async fn in_both_eras<F, T, M>(handler: fn(Context, Counter) -> F, answer: fn(&Value) -> Value) -> Conversation
where
    F: Future<Output = Result<T, ToolError>> + Send + 'static,
    T: ToolOutput<M>,
{
    converse_in_both_eras(handler, answer, false).await
}

async fn replayed<F, T, M>(handler: fn(Context, Counter) -> F, answer: fn(&Value) -> Value) -> Conversation
where
    F: Future<Output = Result<T, ToolError>> + Send + 'static,
    T: ToolOutput<M>,
{
    converse_in_both_eras(handler, answer, true).await
}

/// Calls `handler` as a tool in both eras, each with a fresh counter, and requires the same conversation of both.
async fn converse_in_both_eras<F, T, M>(
    handler: fn(Context, Counter) -> F,
    answer: fn(&Value) -> Value,
    replay: bool,
) -> Conversation
where
    F: Future<Output = Result<T, ToolError>> + Send + 'static,
    T: ToolOutput<M>,
{
    let mut runs = Vec::new();
    for revision in [LEGACY, MODERN] {
        let counter = Counter::default();
        let shared = counter.clone();
        let tool = ServerTool::new("tool", move |_: NoArguments, ctx| handler(ctx, shared.clone()));
        let mut peer = Peer::new(&server_of(tool.replay(replay)), revision).await;
        let (response, asks) = peer.converse("tools/call", json!({"name": "tool"}), answer).await;
        runs.push((response, asks, counter.load(SeqCst)));
    }
    let essence = |(response, asks, count): &Conversation| {
        (response["result"]["isError"].clone(), response["error"]["code"].clone(), asks.len(), *count)
    };
    assert_eq!(essence(&runs[0]), essence(&runs[1]), "{runs:#?}");
    runs.pop().unwrap()
}

#[tokio::test]
async fn a_step_runs_once_however_many_rounds_follow() {
    let handler = |ctx: Context, steps: Counter| async move {
        let ticket: u32 = ctx.step("ticket", async { Ok(steps.fetch_add(1, SeqCst) + 7) }).await?;
        let first: Confirm = ctx.elicit("first", format!("Ticket {ticket}?")).await?;
        let second: Confirm = ctx.elicit("second", "Sure?").await?;
        Ok(format!("{ticket} {} {}", first.ok, second.ok))
    };
    for (response, asks, steps) in [in_both_eras(handler, yes).await, replayed(handler, yes).await] {
        assert_eq!((text(&response), asks.len(), steps), ("7 true true", 2, 1));
    }
}

#[tokio::test(start_paused = true)]
async fn asks_made_together_travel_together_and_wait_for_a_running_step() {
    let handler = |ctx: Context, runs: Counter| async move {
        runs.fetch_add(1, SeqCst);
        let slow = ctx.step("slow", async {
            runs.fetch_add(100, SeqCst);
            tokio::time::sleep(Duration::from_secs(1)).await;
            Ok(())
        });
        let asks = futures_util::future::try_join_all((0..50).map(|n| {
            let ctx = ctx.clone();
            async move { ctx.elicit::<Confirm>(&n.to_string(), "?").await }
        }));
        let (slow, answers) = tokio::join!(slow, asks);
        slow.and(Ok(answers?.len()))
    };
    let (response, _, count) = replayed(handler, yes).await;
    assert_eq!((text(&response), count), ("50", 102), "two runs and one step");
    // One by one, they would be over the limit on rounds.
    let (response, _, count) = in_both_eras(handler, yes).await;
    assert_eq!((text(&response), count), ("50", 101), "one run and one step");
}

#[tokio::test]
async fn a_step_can_ask() {
    let handler = |ctx: Context, _| async move {
        ctx.step("outer", async { Ok(ctx.elicit::<Confirm>("inner", "?").await?.ok) }).await
    };
    assert_eq!(text(&in_both_eras(handler, yes).await.0), "true");
    assert_eq!(text(&replayed(handler, yes).await.0), "true");
}

#[tokio::test]
async fn a_replay_need_not_meet_what_lies_within_a_recorded_step() {
    let handler = |ctx: Context, steps: Counter| async move {
        let inner = async {
            ctx.step("inner", async { Ok(steps.fetch_add(1, SeqCst)) }).await?;
            Ok(ctx.elicit::<Confirm>("first", "?").await?.ok)
        };
        Ok(ctx.step("outer", inner).await? && ctx.elicit::<Confirm>("second", "?").await?.ok)
    };
    let (response, asks, steps) = replayed(handler, yes).await;
    assert_eq!((text(&response), asks.len(), steps), ("true", 2, 1));
}

/// Asks about each of four tickets that is still open, and closes it. The counter is the number of closed tickets.
async fn close_tickets(ctx: Context, closed: Counter, describe: fn(u32) -> (String, String)) -> Result<u32, ToolError> {
    for (index, ticket) in (closed.load(SeqCst)..4).enumerate() {
        let (key, question) = describe(ticket);
        let key = key.replace("INDEX", &index.to_string());
        ctx.elicit::<Confirm>(&key, question).await?;
        ctx.step(&key, async { Ok(closed.fetch_add(1, SeqCst)) }).await?;
    }
    Ok(4)
}

#[tokio::test]
async fn a_replay_that_strays_from_its_journal_fails_and_says_where() {
    let by_index = |ctx, closed| close_tickets(ctx, closed, |ticket| ("INDEX".into(), format!("Close {ticket}?")));
    let (response, _, closed) = replayed(by_index, yes).await;
    assert_error(&response, -32603, r#"the question "0" has changed"#);
    assert_error(&response, -32603, "inside `ctx.step`");
    assert_eq!(closed, 1);

    let by_ticket = |ctx, closed| close_tickets(ctx, closed, |ticket| (format!("t{ticket}"), "Close?".into()));
    assert_error(&replayed(by_ticket, yes).await.0, -32603, r#"never came to the recorded step "t0""#);

    let all_alike = |ctx, closed| close_tickets(ctx, closed, |_| ("INDEX".into(), "Close?".into()));
    assert_error(&replayed(all_alike, yes).await.0, -32603, r#"never came to the answered question "2""#);
}

#[tokio::test]
async fn a_handler_cannot_swallow_the_failure_of_its_replay() {
    let handler = |ctx: Context, runs: Counter| async move {
        let price = runs.fetch_add(1, SeqCst).max(1);
        let _ignored = ctx.elicit::<Confirm>("pay", format!("Pay {price}?")).await;
        ctx.step("charge", async { Ok(()) }).await?;
        Ok(ctx.elicit::<Confirm>("receipt", "?").await.is_ok())
    };
    assert_error(&replayed(handler, yes).await.0, -32603, r#"the question "pay" has changed"#);
}

#[tokio::test]
async fn the_idempotency_key_is_one_for_each_call() {
    let handler = |ctx: Context, _| async move {
        let first: String = ctx.step("key", async { Ok(ctx.idempotency_key()) }).await?;
        ctx.elicit::<Confirm>("confirm", "?").await?;
        assert_eq!(ctx.idempotency_key(), first);
        Ok(first)
    };
    let calls = [in_both_eras(handler, yes).await, replayed(handler, yes).await, replayed(handler, yes).await];
    let keys: std::collections::HashSet<_> = calls.iter().map(|(response, ..)| text(response)).collect();
    assert_eq!(keys.len(), 3);
}

#[tokio::test]
async fn a_blocking_handler_waits_or_is_told_that_its_run_has_ended() {
    for (replay, expected) in [(false, vec![Ok(true)]), (true, vec![Err(InputError::Ended), Ok(true)])] {
        for revision in [MODERN, LEGACY] {
            let (report, seen) = std::sync::mpsc::channel();
            let tool = ServerTool::blocking("tool", move |_: NoArguments, ctx| {
                let both = async { tokio::try_join!(ctx.elicit::<Confirm>("a", "?"), ctx.elicit::<Confirm>("b", "?")) };
                let answer = ctx.block_on(both).map(|(a, b)| a.ok && b.ok);
                report.send(answer.clone())?;
                Ok(answer?)
            });
            // The two asks must travel together.
            let server = builder().add(tool.replay(replay)).limits(|limits| limits.max_input_rounds = 1);
            let mut peer = Peer::new(&server.build().unwrap(), revision).await;
            assert_eq!(text(&peer.converse("tools/call", json!({"name": "tool"}), yes).await.0), "true");
            assert_eq!(seen.try_iter().collect::<Vec<_>>(), expected);
        }
    }
}

#[tokio::test]
async fn refusals_are_typed_and_a_wrong_answer_is_an_error() {
    let typed = |ctx: Context, _| async move { Ok(format!("{:?}", ctx.elicit::<Confirm>("confirm", "?").await.err())) };
    assert_eq!(
        text(&in_both_eras(typed, |_| json!({"action": "decline"})).await.0),
        format!("{:?}", Some(InputError::Declined))
    );
    assert_eq!(
        text(&in_both_eras(typed, |_| json!({"action": "cancel"})).await.0),
        format!("{:?}", Some(InputError::Cancelled))
    );

    let passed_up = |ctx: Context, _| async move { Ok(ctx.elicit::<Confirm>("confirm", "?").await?.ok) };
    assert_eq!(text(&in_both_eras(passed_up, |_| json!({"action": "decline"})).await.0), "The user declined.");
    assert_error(&in_both_eras(passed_up, |_| accept(json!({"ok": 3}))).await.0, -32602, "confirm.ok");
    assert_error(&in_both_eras(passed_up, |_| json!({"action": "accept"})).await.0, -32602, "ok");
    assert_error(&in_both_eras(passed_up, |_| json!({"action": "maybe"})).await.0, -32602, "action");
}

#[tokio::test]
async fn a_replayed_question_that_changed_is_asked_again_up_to_the_limit() {
    let once = |ctx: Context, runs: Counter| async move {
        Ok(ctx.elicit::<Confirm>("pay", if runs.fetch_add(1, SeqCst) == 0 { "Pay 5?" } else { "Pay 500?" }).await?.ok)
    };
    let (_, asks, _) = replayed(once, yes).await;
    assert_eq!(asks.iter().map(|ask| &ask["params"]["message"]).collect::<Vec<_>>(), ["Pay 5?", "Pay 500?"]);

    let always = |ctx: Context, runs: Counter| async move {
        Ok(ctx.elicit::<Confirm>("pay", runs.fetch_add(1, SeqCst).to_string()).await?.ok)
    };
    let (response, asks, _) = replayed(always, yes).await;
    assert_error(&response, -32603, "max_input_rounds");
    assert_eq!(asks.len(), 32);
}

#[tokio::test]
async fn a_call_may_take_as_many_rounds_as_the_limit() {
    let handler = |ctx: Context, _| async move {
        for round in 0..32 {
            ctx.elicit::<Confirm>(&round.to_string(), "?").await?;
        }
        Ok("done")
    };
    let (response, asks, _) = in_both_eras(handler, yes).await;
    assert_eq!((text(&response), asks.len()), ("done", 32));
}

/// Whether `handler`, given `input`, gets as far as asking. If not, it must be told of its mistake.
async fn asks<T: Clone + Send + Sync + 'static, F>(input: T, handler: fn(Context, T) -> F) -> bool
where
    F: Future<Output = Result<(), ToolError>> + Send + 'static,
{
    let server = server_of(ServerTool::new("tool", move |_: NoArguments, ctx| {
        let asking = handler(ctx, input.clone());
        async {
            match asking.await {
                Err(error) if matches!(error.downcast_ref(), Some(InputError::Misuse(_))) => Ok("misuse"),
                other => other.map(|()| "answered"),
            }
        }
    }));
    let response = Peer::new(&server, MODERN).await.call("tool", json!({})).await;
    response["result"]["resultType"] == "input_required" || text(&response) != "misuse"
}

#[tokio::test]
async fn a_visit_needs_an_absolute_url() {
    let good = ["https://example.com/a?b[]=1|2#c", "https://bücher.example", "http://[::1]:80/a b", "app:open"];
    for url in good.into_iter().chain(["", "/connect", "example.com/connect", "//example.com", "https://a b/"]) {
        let asked = asks(url, |ctx, url| async move { Ok(ctx.elicit_url("a", "Go.", url).await?) }).await;
        let required = asks(url, |ctx, url| async move { Err(ctx.require_url("a", "Go.", url)) }).await;
        assert_eq!([asked, required], [good.contains(&url); 2], "{url}");
    }
}

#[tokio::test]
async fn the_keys_of_a_round_differ() {
    for (keys, differ) in [(["a", "b"], true), (["a", "a"], false)] {
        let ask = |ctx: Context, keys: [&'static str; 2]| async move {
            Err(ctx.input_required(keys.map(|key| (key, InputRequest::ListRoots)), None))
        };
        assert_eq!(asks(keys, ask).await, differ);
    }
}

#[tokio::test]
async fn a_model_is_never_sent_a_tool_use_without_its_result() {
    let call = |id| json!({"type": "tool_use", "id": id, "name": "next", "input": {}});
    let result = |id| json!({"type": "tool_result", "toolUseId": id, "content": []});
    let words = json!({"type": "text", "text": "Go on."});
    let conversations = [
        (json!([[words, call("a"), call("b")], [result("b"), result("a")]]), true),
        (json!([[call("a")]]), false),
        (json!([[call("a")], [words]]), false),
        (json!([[call("a")], [result("a"), words]]), false),
        (json!([[call("a"), call("b")], [result("a")]]), false),
        (json!([[words], [result("a")]]), false),
    ];
    for (turns, is_whole) in conversations {
        let turns = turns.as_array().unwrap().iter().zip(["assistant", "user"]);
        let messages: Value = turns.map(|(content, role)| json!({"role": role, "content": content})).collect();
        let params = serde_json::from_value(json!({"messages": messages, "maxTokens": 9})).unwrap();
        let sample = |ctx: Context, params| async move { Ok(ctx.sample("a", params).await.map(drop)?) };
        assert_eq!(asks(params, sample).await, is_whole, "{messages}");
    }
}

#[tokio::test]
async fn one_confirmation_cannot_serve_twice() {
    let handler = |ctx: Context, refunds: Counter| async move {
        for _ in 0..2 {
            ctx.elicit::<Confirm>("confirm", "Refund?").await?;
            refunds.fetch_add(1, SeqCst);
        }
        Ok(())
    };
    let (response, _, refunds) = in_both_eras(handler, yes).await;
    assert_eq!((&response["result"]["isError"], refunds), (&json!(true), 1));
}

#[tokio::test]
async fn a_client_without_the_capability_is_never_asked() {
    let server = server_of(tools::confirm());
    let clients = [
        (MODERN, json!({})),
        (LEGACY, json!({"elicitation": {"url": {}}})),
        (Revision::V2025_03_26, json!({"elicitation": {}})),
    ];
    for (revision, capabilities) in clients {
        let response = Peer::with(&server, revision, capabilities, Caller::default())
            .await
            .call("confirm", json!({"message": "?"}))
            .await;
        assert_error(&response, -32021, "elicitation");
        assert!(response["error"]["data"]["requiredCapabilities"]["elicitation"].is_object());
    }
}

#[tokio::test]
async fn prompts_and_resources_ask_too_and_input_asked_first_lets_the_body_run_once() {
    let bodies = Counter::default();
    let counter = bodies.clone();
    let ask =
        |_: NoArguments, ctx: Context| async move { Ok(ctx.elicit::<Confirm>("confirm", "?").await?.ok.to_string()) };
    let tool = ServerTool::new("tool", move |arguments, ctx| {
        counter.fetch_add(1, SeqCst);
        ask(arguments, ctx)
    });
    let server = server_of(
        Primitives::from(tool.asks_first(move |arguments, ctx| async move { ask(arguments, ctx).await.map(drop) }))
            .and(ServerPrompt::new("prompt", ask))
            .and(ServerResource::new("a://1", "one", ask)),
    );
    for revision in [MODERN, LEGACY] {
        let mut peer = Peer::new(&server, revision).await;
        let prompt = peer.converse("prompts/get", json!({"name": "prompt"}), yes).await.0;
        assert_eq!(prompt["result"]["messages"][0]["content"]["text"], "true");
        assert_eq!(
            peer.converse("resources/read", json!({"uri": "a://1"}), yes).await.0["result"]["contents"][0]["text"],
            "true"
        );
        assert_eq!(text(&peer.converse("tools/call", json!({"name": "tool"}), yes).await.0), "true");
        assert_eq!(bodies.swap(0, SeqCst), 1);
    }
}

#[tokio::test]
async fn a_handler_can_manage_its_own_rounds() {
    let handler = |ctx: Context, _| async move {
        match ctx.input_response::<ListRootsResult>("where")? {
            Some(answer) => Ok(format!("{} {:?}", answer.roots[0].uri, ctx.request_state())),
            None => Err(ctx.input_required([("where", InputRequest::ListRoots)], Some("kept".into()))),
        }
    };
    let (response, ..) = in_both_eras(handler, |_| json!({"roots": [{"uri": "file:///a"}]})).await;
    assert_eq!(text(&response), r#"file:///a Some("kept")"#);
}

#[tokio::test]
async fn the_sampling_loop_runs_each_tool_once() {
    let handler = |ctx: Context, uses: Counter| async move {
        let params = CreateMessageParams::new(vec![SamplingMessage::user("Count.")], 10).with_tools(Vec::new());
        let reply = ctx.sample_with_tools("count", params, |_| async { Ok(uses.fetch_add(1, SeqCst)) }).await?;
        Ok(reply.model)
    };
    let model = |ask: &Value| match ask["params"]["messages"].as_array().unwrap().len() {
        5 => json!({"role": "assistant", "model": "m", "content": {"type": "text", "text": "Two."}}),
        n => {
            json!({"role": "assistant", "model": "m", "content": [{"type": "tool_use", "id": n.to_string(), "name": "next", "input": {}}]})
        }
    };
    let (response, asks, uses) = in_both_eras(handler, model).await;
    assert_eq!((text(&response), uses), ("m", 2));
    let result = json!({"type": "tool_result", "toolUseId": "3", "content": [{"type": "text", "text": "1"}]});
    assert_eq!(asks[2]["params"]["messages"][4], json!({"role": "user", "content": result}));
}

#[tokio::test]
async fn a_url_has_an_id_a_completion_and_an_error_only_for_a_legacy_client() {
    let visit = ServerTool::new("visit", |_: NoArguments, ctx: Context| async move {
        ctx.elicit_url("connect", "Connect.", "https://example.com").await?;
        ctx.complete_visit("connect").await;
        Ok("connected")
    });
    let (visits, mut stored) = tokio::sync::mpsc::unbounded_channel();
    let require = ServerTool::new("require", move |_: NoArguments, ctx: Context| {
        visits.send(ctx.visit("connect")).unwrap();
        async move { Err::<(), _>(ctx.require_url("connect", "Connect.", "https://example.com")) }
    });
    let server = server_of([visit, require]);

    let mut legacy = Peer::new(&server, LEGACY).await;
    legacy.start("tools/call", json!({"name": "visit"})).await;
    let ask = legacy.next().await;
    legacy.send(json!({"jsonrpc": "2.0", "id": ask["id"], "result": {"action": "accept"}})).await;
    assert_eq!(
        legacy.next().await["params"],
        json!({"elicitationId": ask["params"]["elicitationId"].as_str().unwrap()})
    );
    assert_eq!(text(&legacy.next().await), "connected");
    let required = legacy.call("require", json!({})).await;
    assert_error(&required, -32042, "URL");
    server.complete_visit(&stored.recv().await.unwrap()).await.unwrap();
    assert_eq!(
        legacy.next().await["params"]["elicitationId"],
        required["error"]["data"]["elicitations"][0]["elicitationId"]
    );

    let mut modern = Peer::new(&server, MODERN).await;
    let (response, asks) =
        modern.converse("tools/call", json!({"name": "require"}), |_| json!({"action": "decline"})).await;
    assert_eq!(asks[0]["params"], json!({"mode": "url", "message": "Connect.", "url": "https://example.com"}));
    assert_eq!(text(&response), "The user declined.");
}

#[tokio::test(start_paused = true)]
async fn a_legacy_ask_ends_on_an_error_a_foreign_answer_or_silence() {
    let server = server_of(tools::confirm());
    let (mut peer, mut other) = (Peer::new(&server, LEGACY).await, Peer::new(&server, LEGACY).await);
    let call = json!({"name": "confirm", "arguments": {"message": "?"}});
    for (error, expected) in
        [(json!({"code": -1, "message": "Not now"}), "Not now"), (json!("malformed"), "Invalid error")]
    {
        peer.start("tools/call", call.clone()).await;
        let ask = peer.next().await;
        peer.send(json!({"jsonrpc": "2.0", "id": ask["id"], "error": error})).await;
        assert!(text(&peer.next().await).contains(expected));
    }
    peer.start("tools/call", call.clone()).await;
    let ask = peer.next().await;
    other.send(json!({"jsonrpc": "2.0", "id": ask["id"], "result": yes(&ask)})).await;
    assert_eq!(peer.next().await["params"]["requestId"], ask["id"]);
    assert_error(&peer.next().await, -32603, "answer_timeout");

    peer.start("tools/call", call).await;
    peer.next().await;
    peer.close_input();
    peer.next().await;
    assert_error(&peer.next().await, -32603, "closed the connection");
}

#[tokio::test]
async fn a_multiple_choice_reaches_2025_06_18_as_checkboxes() {
    #[derive(Debug, serde::Deserialize, schemars::JsonSchema)]
    enum Topping {
        Basil,
        /// Black olives
        Olives,
    }
    #[derive(Debug, serde::Deserialize, schemars::JsonSchema)]
    enum Side {
        Salad,
    }
    #[derive(serde::Deserialize, schemars::JsonSchema)]
    struct Pizza {
        toppings: Vec<Topping>,
        sides: Vec<Side>,
        size: u8,
    }
    let server = server_of(ServerTool::new("order", |_: NoArguments, ctx: Context| async move {
        let Pizza { toppings, sides, size } = ctx.elicit("pizza", "Which?").await?;
        Ok(format!("{toppings:?} {sides:?} {size}"))
    }));
    let tick_olives = |ask: &Value| {
        let fields = ask["params"]["requestedSchema"]["properties"].as_object().unwrap();
        let toppings = fields.iter().filter(|(name, _)| name.starts_with("toppings"));
        let mut content: Value = toppings.map(|(name, one)| (name, one["title"] == "toppings: Black olives")).collect();
        content["size"] = 30.into();
        accept(content)
    };
    let mut peer = Peer::new(&server, Revision::V2025_06_18).await;
    let (response, asks) = peer.converse("tools/call", json!({"name": "order"}), tick_olives).await;
    assert_eq!(text(&response), "[Olives] [] 30");
    let form = &asks[0]["params"]["requestedSchema"];
    let types: Vec<_> = form["properties"].as_object().unwrap().values().map(|field| &field["type"]).collect();
    assert_eq!(json!([types, form["required"]]), json!([["boolean", "boolean", "boolean", "integer"], ["size"]]));
}

#[tokio::test(start_paused = true)]
async fn cancelling_a_legacy_call_withdraws_its_question() {
    let mut peer = Peer::new(&server_of(tools::confirm()), LEGACY).await;
    let call = peer.start("tools/call", json!({"name": "confirm", "arguments": {"message": "?"}})).await;
    let ask = peer.next().await;
    peer.cancel(&call).await;
    let end = peer.next().await;
    assert_eq!((&end["method"], &end["params"]["requestId"]), (&json!("notifications/cancelled"), &ask["id"]));
    peer.request("ping", json!({})).await;
}
