//! What the expansions of the macros call. It is not public API, which is why `mcp-macros` is pinned exactly.

mod arguments;
mod discovery;
mod fields;
mod returns;

pub use arguments::{Argument, Arguments, List, Parameter, Whole};
pub use discovery::{Entry, discover};
pub use fields::{Keywords, Show, Shown, keyword};
pub use futures_util::future::join;
pub use inventory;
pub use returns::{Detach, Returned, Settle};

use futures_util::TryFutureExt;

use crate::server::{Attachments, Context, FromContext, InputError, ToolError};

/// The text of a doc comment, without the indentation that its lines share.
pub fn doc(fragments: &[&str]) -> String {
    let text = fragments.iter().map(|fragment| without_stars(fragment)).collect::<Vec<_>>().join("\n");
    let lines = || text.lines().map(str::trim_end);
    let indents = lines().filter(|line| !line.is_empty()).map(|line| line.len() - line.trim_ascii_start().len());
    let shared = indents.min().unwrap_or(0);
    lines().map(|line| line.get(shared..).unwrap_or_default()).collect::<Vec<_>>().join("\n").trim().to_owned()
}

/// A `/** ... */` comment may have a column of stars down its side.
fn without_stars(fragment: &str) -> String {
    let mut lines = fragment.trim_end().lines();
    let first = lines.next().or(Some(""));
    let bare = [first].into_iter().chain(lines.map(|line| line.trim_start().strip_prefix('*')));
    bare.collect::<Option<Vec<_>>>().map_or_else(|| fragment.to_owned(), |lines| lines.join("\n"))
}

/// Describes a parameter that comes from the context.
pub trait Extractor: 'static {
    /// Its owned type.
    type Type: FromContext;
}

/// The value of such a parameter.
pub struct Extracted<E: Extractor>(pub E::Type);

impl<E: Extractor> FromContext for Extracted<E> {
    // An `async fn` would report a bad type again, when the compiler looks into it for `Send`.
    fn from_context(ctx: &Context) -> impl Future<Output = Result<Self, ToolError>> + Send {
        E::Type::from_context(ctx).map_ok(Self)
    }

    fn check(server: &Attachments) -> Result<(), String> {
        E::Type::check(server)
    }
}

/// Asks the user for a parameter.
pub async fn elicit<P: Parameter>(ctx: &Context, message: String) -> Result<P::Type, InputError> {
    ctx.elicit::<Whole<P>>(P::NAME, message).await.map(|form| form.0)
}

/// `None` if the user declined or dismissed the question.
pub fn unless_refused<T>(answer: Result<T, InputError>) -> Result<Option<T>, InputError> {
    match answer {
        Err(InputError::Declined | InputError::Cancelled) => Ok(None),
        other => other.map(Some),
    }
}
