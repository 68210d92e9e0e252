use std::path::Path;

use mcp::prelude::*;
use serde::{Deserialize, Serialize};

use crate::{build_error, listing, run};

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Order {
    #[default]
    Newest,
    Oldest,
}

/// Searches the catalogue.
///
/// Ranks by:
///   - relevance
#[mcp_tool]
async fn search(
    /// What to look for.
    #[mcp(min_length = 2, pattern = "^[a-z]+$")]
    search: &str,
    #[mcp(default = 10, min = 1, max = 50, rename = "maxResults")] limit: u32,
    #[mcp(header = "Region", values = ["eu", "us"])] region: Option<&str>,
    #[mcp(default)] order: Order,
    #[mcp(default = "any", title = "Kind")] r#type: String,
    #[mcp(max_items = 2, max_length = 3)] tags: Option<Vec<String>>,
) -> String {
    format!("{search} {limit} {region:?} {order:?} {type} {tags:?}")
}

#[test]
fn the_signature_is_the_schema() {
    let tool = listing(search_tool());
    assert_eq!(tool["description"], "Searches the catalogue.\n\nRanks by:\n  - relevance");
    let properties = json!({
        "search": {"type": "string", "description": "What to look for.", "minLength": 2, "pattern": "^[a-z]+$"},
        "maxResults": {"type": "integer", "minimum": 1, "maximum": 50, "default": 10},
        "region": {"type": "string", "x-mcp-header": "Region", "enum": ["eu", "us"]},
        "order": {"type": "string", "enum": ["newest", "oldest"], "default": "newest"},
        "type": {"type": "string", "title": "Kind", "default": "any"},
        "tags": {"type": "array", "items": {"type": "string", "maxLength": 3}, "maxItems": 2},
    });
    assert_eq!(tool["inputSchema"], json!({"type": "object", "properties": properties, "required": ["search"]}));
    let order: Vec<_> = tool["inputSchema"]["properties"].as_object().unwrap().keys().collect();
    assert_eq!(order, ["search", "maxResults", "region", "order", "type", "tags"]);
    assert_eq!(search_tool().primitive().header_params()[0].name, "Region");
}

#[tokio::test]
async fn arguments_are_defaulted_and_repaired() {
    assert_eq!(
        run(search_tool(), json!({"search": "ab", "region": null, "other": [1]})).await,
        "ab 10 None Newest any None"
    );
    let sloppy =
        json!({"tags": r#"["x"]"#, "search": "ab", "maxResults": "5", "region": "eu", "order": null, "type": ""});
    assert_eq!(run(search_tool(), sloppy).await, r#"ab 5 Some("eu") Newest  Some(["x"])"#);
}

#[mcp_tool]
fn purge(#[mcp(default)] dry_run: bool) -> &'static str {
    if dry_run { "would purge" } else { "purged" }
}

#[derive(Deserialize, JsonSchema)]
struct Page {
    limit: u32,
}

#[derive(Deserialize, JsonSchema)]
struct Browse {
    #[serde(flatten)]
    page: Option<Page>,
}

#[mcp_tool(deny_unknown_arguments)]
fn browse(#[mcp(arguments)] browse: Browse) -> String {
    format!("{:?}", browse.page.map(|page| page.limit))
}

#[tokio::test]
async fn a_misspelled_parameter_is_refused_and_an_unrelated_one_on_request() {
    let refusal = "error: Invalid arguments: dryRun: unknown name; did you mean `dry_run`?";
    assert_eq!(run(purge_tool(), json!({"dryRun": true})).await, refusal);
    assert_eq!(run(purge_tool(), json!({"dry_run": true, "toolCallId": "a"})).await, "would purge");
    let refusal = "error: Invalid arguments: toolCallId: unknown name; the names here are `limit`";
    assert_eq!(run(browse_tool(), json!({"toolCallId": "a"})).await, refusal);
    assert_eq!(run(browse_tool(), json!({"limit": "5"})).await, "Some(5)");
}

#[tokio::test]
async fn a_bad_argument_is_named() {
    for (arguments, error) in [
        (json!({}), "missing field `search`"),
        (json!({"search": "a"}), r#"search: "a" is shorter than 2 characters"#),
        (json!({"search": "ab", "maxResults": 51}), "maxResults: 51 is greater than the maximum of 50"),
        (json!({"search": "ab", "region": "mars"}), r#"region: "mars" is not one of"#),
        (json!({"search": "ab", "order": "best"}), "order: unknown variant `best`"),
        (json!({"search": "ab", "tags": ["long"]}), r#"tags[0]: "long" is longer than 3 characters"#),
    ] {
        let text = run(search_tool(), arguments).await;
        assert!(text.starts_with(&format!("error: Invalid arguments: {error}")), "{text}");
    }
}

#[tokio::test]
async fn allowed_values_alone_are_enforced() {
    #[mcp_tool]
    fn pick(#[mcp(values = [1, 2])] size: u8) -> u8 {
        size
    }
    assert_eq!(run(pick_tool(), json!({"size": 2})).await, "2");
    assert!(run(pick_tool(), json!({"size": 3})).await.starts_with("error"));
}

#[tokio::test]
async fn the_function_stays_callable() {
    assert_eq!(search("a", 1, None, Order::Oldest, "t".into(), None).await, "a 1 None Oldest t None");
}

#[tokio::test]
async fn parameters_may_borrow() {
    #[mcp_tool]
    fn borrow(path: &Path, sizes: &[u8], order: &Order, maybe: Option<&Order>, mut count: u8, _unused: bool) -> String {
        count += 1;
        format!("{} {sizes:?} {order:?} {maybe:?} {count}", path.display())
    }
    let arguments = json!({"path": "a/b", "sizes": [1], "order": "oldest", "count": 1, "unused": true});
    assert_eq!(run(borrow_tool(), arguments).await, "a/b [1] Oldest None 2");
}

#[derive(Deserialize, JsonSchema)]
struct Point {
    /// Across.
    #[schemars(range(max = 9))]
    x: i32,
    y: i32,
}

#[tokio::test]
async fn one_struct_can_be_all_of_the_arguments() {
    #[mcp_tool]
    fn sum(#[mcp(arguments)] Point { x, y }: Point, _: Context) -> i32 {
        x + y
    }
    assert_eq!(listing(sum_tool())["inputSchema"]["properties"]["x"]["description"], "Across.");
    assert_eq!(run(sum_tool(), json!({"x": 1, "y": "2"})).await, "3");
    assert!(run(sum_tool(), json!({"x": 10, "y": 2})).await.contains("x: 10 is greater"));
}

#[test]
fn a_tool_without_arguments_has_empty_properties() {
    #[mcp_tool]
    fn idle() {}
    assert_eq!(listing(idle_tool()), json!({"name": "idle", "inputSchema": {"type": "object", "properties": {}}}));
}

#[test]
fn a_constraint_that_cannot_work_fails_the_build() {
    #[mcp_tool]
    fn odd(#[mcp(min = 1)] _order: Order) {}
    #[mcp_tool]
    fn broken(#[mcp(pattern = "(")] _word: String) {}
    assert!(build_error(odd_tool()).contains("`minimum` does not apply to the type of the parameter `order`"));
    assert!(build_error(broken_tool()).contains("properties/word/pattern"));
}

#[tokio::test]
async fn a_declarative_macro_can_write_tools() {
    macro_rules! doubler {
        ($name:ident, $kind:ty, $doc:expr) => {
            #[doc = $doc]
            #[mcp_tool]
            fn $name(value: $kind) -> String {
                format!("{value}{value}")
            }
        };
    }
    doubler!(twice, &str, concat!("Doubles", "."));
    assert_eq!(listing(twice_tool())["description"], "Doubles.");
    assert_eq!(run(twice_tool(), json!({"value": "a"})).await, "aa");
}

#[test]
fn a_block_comment_is_a_description_too() {
    /**
     * Waits.
     *
     * Then returns.
     */
    #[mcp_tool]
    fn wait() {}
    assert_eq!(listing(wait_tool())["description"], "Waits.\n\nThen returns.");
}
