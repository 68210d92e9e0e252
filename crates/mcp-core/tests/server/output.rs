//! Structured content is held to the output schema that clients were shown.

use std::collections::BTreeMap;

use mcp_core::server::{NoArguments, ServerTool};
use mcp_core::types::{CallToolResult, Tool};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Value, json};

use crate::peer::*;

fn giving<T: Serialize + JsonSchema + Clone + Send + Sync + 'static>(output: T) -> ServerTool {
    ServerTool::new("give", move |_: NoArguments, _| std::future::ready(Ok(output.clone())))
}

async fn is_sent(tool: ServerTool) -> bool {
    let response = Peer::new(&server_of(tool), MODERN).await.call("give", json!({})).await;
    let is_sent = response["result"].get("structuredContent").is_some();
    assert_eq!(response["result"]["isError"] == true, !is_sent, "{response}");
    is_sent
}

#[derive(Clone, Serialize, JsonSchema)]
struct Reading {
    #[serde(rename = "mean \"µ\"")]
    mean: f64,
    peak: Option<f32>,
    earlier: Vec<Reading>,
}

#[tokio::test]
async fn a_float_that_json_cannot_hold_fails_the_call_unless_it_may_be_null() {
    let reading = |mean| Reading { mean, peak: Some(f32::NAN), earlier: Vec::new() };
    for (float, fits) in [(0.5, true), (f64::NAN, false), (f64::INFINITY, false)] {
        assert_eq!(is_sent(giving(reading(float))).await, fits);
        assert_eq!(is_sent(giving(Reading { earlier: vec![reading(float)], ..reading(1.0) })).await, fits);
        assert_eq!(is_sent(giving(Some(reading(float)))).await, fits);
        assert_eq!(is_sent(giving(vec![1.0, float])).await, fits);
        assert_eq!(is_sent(giving(BTreeMap::from([("null", float)]))).await, fits);
        assert_eq!(is_sent(giving(("pair", float))).await, fits);
    }
}

#[tokio::test]
async fn the_constraints_of_an_output_type_are_enforced() {
    #[derive(Clone, Serialize, JsonSchema)]
    struct Score {
        #[schemars(range(max = 100))]
        percent: u32,
    }
    assert!(is_sent(giving(Score { percent: 100 })).await);
    assert!(!is_sent(giving(Score { percent: 101 })).await);
}

#[tokio::test]
async fn a_schema_that_was_redefined_is_the_one_that_counts() {
    for (length, fits) in [(1, true), (2, false)] {
        let short = |tool: &mut Tool| {
            tool.output_schema.as_mut().unwrap().insert("maxItems".into(), 1.into());
        };
        assert_eq!(is_sent(giving(vec![0; length]).define(short)).await, fits);
    }
}

#[tokio::test]
async fn a_result_that_breaks_a_declared_output_schema_is_not_sent() {
    let schema = json!({"type": "object", "required": ["total"]}).as_object().unwrap().clone();
    let mirror = |result: Value, _| async { Ok(serde_json::from_value::<CallToolResult>(result)?) };
    let mut peer = Peer::new(&server_of(ServerTool::new("mirror", mirror).output_schema(schema)), MODERN).await;
    assert_eq!(text(&peer.call("mirror", json!({"structuredContent": {"total": 1}})).await), r#"{"total":1}"#);
    assert_eq!(text(&peer.call("mirror", json!(CallToolResult::error("No."))).await), "No.");
    for wrong in [json!({"structuredContent": {"sum": 1}}), json!(CallToolResult::from_text("1"))] {
        let response = peer.call("mirror", wrong).await;
        assert!(response["result"]["isError"] == true && text(&response).starts_with("Internal error"), "{response}");
    }
}
