//! The guide quotes the notes example. This is not among the example's own tests, since the guide
//! is not in its crate's package.

const GUIDE: &str = include_str!("../../../docs/guide.md");
const EXAMPLE: [&str; 6] = [
    include_str!("../../../mcp-tokio/examples/notes/account.rs"),
    include_str!("../../../mcp-tokio/examples/notes/admin.rs"),
    include_str!("../../../mcp-tokio/examples/notes/database.rs"),
    include_str!("../../../mcp-tokio/examples/notes/main.rs"),
    include_str!("../../../mcp-tokio/examples/notes/notes.rs"),
    include_str!("../../../mcp-tokio/examples/notes/tests.rs"),
];

#[test]
fn each_rust_block_is_in_the_example() {
    let fenced = GUIDE.split("```").skip(1).step_by(2).filter_map(|block| block.split_once('\n'));
    let blocks: Vec<_> = fenced.filter(|(language, _)| language.starts_with("rust")).collect();
    assert!(!blocks.is_empty());
    for (_, code) in blocks {
        assert!(EXAMPLE.iter().any(|file| file.contains(code)), "not in the example:\n{code}");
    }
}
