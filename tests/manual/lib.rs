//! Keeps the manual true: its Rust blocks compile as tests, and its limits are those of the code.

#[cfg(test)]
mod documented_limits;

#[cfg(doctest)]
#[doc = include_str!("../../README.md")]
mod readme {}

macro_rules! pages {
    ($($name:ident)*) => {
        $(
            #[cfg(doctest)]
            #[doc = include_str!(concat!("../../docs/", stringify!($name), ".md"))]
            mod $name {}
        )*

        #[test]
        fn no_page_is_left_out() {
            for page in std::fs::read_dir("../../docs").unwrap() {
                let page = page.unwrap().path();
                let name = page.file_stem().unwrap().to_str().unwrap();
                assert!([$(stringify!($name)),*].contains(&name), "add {name} to {}", file!());
            }
        }
    };
}

pages! {
    ai apps architecture auth clients contributing deployment extensions from_csharp from_rmcp hosting http input limits
    macros mcpctl performance security servers skills tasks testing
}
