//! Attributes that turn functions into MCP tools, prompts and resources. Use them through `mcp` or `mcp-core`.
//!
//! Each leaves the function as it is, and adds the builder calls that register it. A mistake gives one error, on
//! the offending token. What the expansions do is tested in the `mcp` crate.

mod expand;
mod handler;
mod items;
mod options;
mod parameter;
mod types;

use handler::Kind;
use proc_macro::TokenStream;
use quote::quote;

/// A macro cannot learn which crate re-exported it, so each has one entry point for each such crate.
macro_rules! attributes {
    ($($(#[$doc:meta])* $core:ident, $facade:ident => $expand:expr;)*) => {$(
        $(#[$doc])*
        #[proc_macro_attribute]
        pub fn $core(options: TokenStream, item: TokenStream) -> TokenStream {
            $expand(&quote!(::mcp_core), options.into(), item.into()).into()
        }

        $(#[$doc])*
        #[proc_macro_attribute]
        pub fn $facade(options: TokenStream, item: TokenStream) -> TokenStream {
            $expand(&quote!(::mcp), options.into(), item.into()).into()
        }
    )*};
}

attributes! {
    /// Makes a function a tool. Beside `fn refund` it adds `fn refund_tool() -> ServerTool`.
    ///
    /// Doc comments are the descriptions, and parameters are the arguments. A plain `fn` may block.
    ///
    /// `name = "..."` replaces the function's name. Every other option calls the `ServerTool` method of its name:
    /// `title = "Refund"` is `.title("Refund")`, `meta("key", 1)` is `.meta("key", 1)`, and a bare `read_only` is
    /// `.read_only(true)`.
    ///
    /// | `#[mcp(...)]` on a parameter | Meaning |
    /// |---|---|
    /// | `rename = "maxResults"`, `title = "..."` | The name on the wire; the name that people see |
    /// | `default`, `default = 10` | The value when it is left out |
    /// | `min`, `max`, `min_length`, `max_length`, `min_items`, `max_items`, `pattern`, `values = [...]` | Constraints, which are enforced |
    /// | `header = "Region"` | Mirrors it into the `Mcp-Param-Region` header |
    /// | `complete = handler` | Suggests values, in a prompt or a resource |
    /// | `arguments` | This struct is all of the arguments |
    /// | `elicit = "Refund {order_id}?"` | Asks the user for it before the body starts |
    /// | `context` | Makes it with `FromContext`; implied for `Context`, `Principal`, `Attached` and `Inject` |
    mcp_tool, facade_tool => items::function(Kind::Tool);

    /// Makes a function a prompt. Beside `fn review` it adds `fn review_prompt() -> ServerPrompt`.
    ///
    /// Options and parameters are as for `#[mcp_tool]`, with the methods of `ServerPrompt`.
    mcp_prompt, facade_prompt => items::function(Kind::Prompt);

    /// Makes a function a resource. Beside `fn order` it adds `fn order_resource() -> ServerResource`.
    ///
    /// The URI or RFC 6570 template comes first, as in `#[mcp_resource("orders://{id}", mime_type = "text/csv")]`,
    /// and its variables are the arguments. The rest is as for `#[mcp_tool]`, with the methods of `ServerResource`.
    mcp_resource, facade_resource => items::function(Kind::Resource);

    /// Goes on an `impl` block whose methods are tools, prompts or resources, so that a value of the type, or an
    /// `Arc` of one, can be added to a server.
    ///
    /// With `from = Inject<Self>`, or another extractor, `discover!()` finds the methods, and each request supplies
    /// `self`.
    mcp_impl, facade_impl => items::methods;
}
