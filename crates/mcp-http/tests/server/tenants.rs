//! One user's tokens for different tenants share no session and no stream.

use http::Method;
use mcp_core::server::{Context, InProcess, NoArguments, Principal, ServerTool};
use mcp_http::server::HttpOptions;
use mcp_http::server::store::*;
use serde_json::json;

use crate::support::*;

fn tokens() -> [Principal; 3] {
    [member("tid", "a"), member("tid", "b"), user("user-a")]
}

async fn ping(app: &App, peer: &Peer, who: Principal) -> u16 {
    app.send(peer.request("ping", json!({})).by(who)).await.status.as_u16()
}

async fn open_as(app: &App, who: Principal) -> Peer {
    app.open_with(initialize(LEGACY, json!({"roots": {}})).by(who), LEGACY).await
}

#[tokio::test]
async fn a_session_is_unknown_in_another_tenant() {
    for stored in [false, true] {
        let app = App::new(HttpOptions::default().sessions(stored));
        for owner in tokens() {
            let peer = open_as(&app, owner.clone()).await;
            for who in tokens() {
                let expected = if who == owner { 200 } else { 404 };
                assert_eq!(ping(&app, &peer, who).await, expected);
            }
        }
    }
}

#[tokio::test]
async fn a_stream_is_unknown_in_another_tenant_though_its_session_is_anonymous() {
    let app = App::new(HttpOptions::default().sessions(true));
    let peer = app.open(LEGACY, json!({})).await;
    for owner in tokens() {
        let mut stream = app.send(peer.call("work", json!({"steps": 1})).by(owner.clone())).await;
        let first = stream.event().await.unwrap().id.unwrap();
        stream.messages().await;
        for who in tokens() {
            let expected = if who == owner { 200 } else { 410 };
            assert_eq!(app.send(peer.resume(&first).by(who)).await.status, expected);
        }
    }
}

#[tokio::test]
async fn the_endpoint_chooses_the_claims() {
    let app = App::new(HttpOptions::default().tenant_claims(["shop"]));
    let peer = open_as(&app, member("shop", "a")).await;
    assert_eq!(ping(&app, &peer, member("shop", "a")).await, 200);
    assert_eq!(ping(&app, &peer, member("shop", "b")).await, 404);
    let peer = open_as(&app, member("tid", "a")).await;
    assert_eq!(ping(&app, &peer, member("tid", "b")).await, 200);
}

#[tokio::test(start_paused = true)]
async fn a_message_keeps_its_owner_on_the_way_to_the_replica_of_an_sse_stream() {
    #[expect(deprecated)]
    let options = HttpOptions::default().legacy_sse(true).tenant_claims(["shop"]);
    let backplane = InProcess::default();
    let stores = Stores::default();
    let owner = async |_: NoArguments, ctx: Context| Ok(ctx.principal().unwrap().owner().to_string());
    let [holder, other] = [(); 2].map(|()| {
        let server = builder().add(ServerTool::new("owner", owner));
        App::of(server.backplane(backplane.clone()).attach(stores.clone()), options.clone())
    });
    let open = Request { method: Method::GET, path: "/mcp/sse".into(), ..post(json!({})) };
    let mut stream = holder.send(open.by(member("shop", "a"))).await;
    let path = format!("/mcp/{}", stream.event().await.unwrap().data.unwrap());
    let send = |request, shop| other.send(Request { path: path.clone(), ..request }.by(member("shop", shop)));
    send(initialize(LEGACY, json!({})), "a").await;
    stream.message().await.unwrap();
    let call = post(message("tools/call", call_params("owner", json!({}))));
    send(call.clone(), "b").await.refused(404, -32600, "Session not found").await;
    send(call, "a").await;
    assert_eq!(text_of(&stream.message().await.unwrap()), r#""shop"="a";22:https://issuer.example:user-a"#);
}

#[tokio::test]
async fn a_session_of_the_first_format_goes_on_for_a_user_who_has_a_tenant() {
    let stranger = user("user-b").with_claims(member("tid", "a").claims().clone());
    let id = include_str!("fixtures/session-id-1.txt").trim().to_owned();
    let peer = Peer { id: Some(id), revision: LEGACY, principal: None };
    assert_eq!(ping(&App::stateless(), &peer, member("tid", "a")).await, 200);
    assert_eq!(ping(&App::stateless(), &peer, stranger.clone()).await, 404);

    let sessions = MemorySessionStore::default();
    let events = MemoryEventStore::default();
    let stream = StreamId::new("a".repeat(33), "a".repeat(22));
    let record = SessionRecord::decode(include_bytes!("fixtures/session-1.json")).unwrap();
    sessions.create(&stream.session, record, 600 * SECOND, 1).await.unwrap();
    let lines: Vec<_> = include_str!("fixtures/stream-1.txt").lines().collect();
    events.open(&stream, lines[0].into(), &Retention::default()).await.unwrap();
    let result = StoredEvent { sequence: 1, data: lines[3].into(), last: true };
    events.append(&stream, &[result], &Retention::default()).await.unwrap();
    let app = App::of(builder().attach(Stores::new(sessions, events)), HttpOptions::default().sessions(true));
    let peer = Peer { id: Some(stream.session.to_string()), revision: LEGACY, principal: Some(member("tid", "a")) };
    let replayed = app.send(peer.resume(&format!("{}.0", stream.name))).await.messages().await;
    assert_eq!(text_of(&replayed[0]), "done");
    assert_eq!(ping(&app, &peer, stranger).await, 404);
}
