use mcp::prelude::*;

use crate::{build_error, call, names, serve};

mod shop {
    use mcp::prelude::*;

    mod admin {
        #[mcp::mcp_tool]
        fn restart() {}
    }

    #[mcp_tool]
    fn sell() {}

    #[mcp_prompt]
    fn advise() -> &'static str {
        "Buy."
    }

    struct Till;

    #[mcp_impl(from = Attached<Self>)]
    impl Till {
        #[mcp_tool]
        fn open(&self) {}
    }

    pub(super) fn from_within() -> [Primitives; 3] {
        [discover!(self), discover!(super::shop), discover!(crate::discovery::shop)]
    }
}

mod shopping {
    #[mcp::mcp_resource("lists://weekly")]
    fn list() {}
}

mod empty {}

#[test]
fn a_module_gives_its_own_in_the_order_of_the_source() {
    for found in shop::from_within().into_iter().chain([discover!(shop)]) {
        assert_eq!(names(found), ["sell", "advise", "open", "restart"]);
    }
    assert_eq!(names(discover!(shopping)), ["list"]);
}

#[tokio::test]
async fn a_dependency_adds_nothing_unless_it_is_named() {
    assert_eq!(mcp_fixture_dependency::planted("linked"), "LINKED");
    let own = names(discover!());
    assert!(own.contains(&"search".into()) && own.contains(&"restart".into()));
    assert!(!own.contains(&"planted".into()));
    assert_eq!(call(&serve(discover!(::mcp_fixture_dependency)), "planted", json!({"word": "a"})).await, "A");
}

#[test]
fn finding_nothing_fails_the_build() {
    assert!(build_error(discover!(empty)).contains("`macros::discovery::empty` declares no tool"));
    assert!(build_error(discover!(mcp_fixture_dependency)).contains("a leading `::`"));
}
