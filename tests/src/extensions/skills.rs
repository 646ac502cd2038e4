use mcp_tokio::{ServerBuilder, skills::Skills};

const REFUNDS: &str = "\u{feff}---\r
name: refunds\r
description: >-\r
  Refunds an order.\r
  Use it when a customer wants their money back.\r
metadata:\r
  version: \"1.0\"\r
priority: 2.0\r
---\r
Answer with [the letter](templates/Q&A%20r%C3%A9ponse.md).\r
";

/// The first skill has a prefix, a skill inside it, an odd name and a binary file, and its
/// `SKILL.md` is as Notepad saves it.
const FILES: [(&str, &[u8]); 5] = [
    ("billing/refunds/SKILL.md", REFUNDS.as_bytes()),
    ("billing/refunds/templates/Q&A réponse.md", "Désolé.\n".as_bytes()),
    ("billing/refunds/logo.png", b"\x89PNG\r\n\x1a\n\0"),
    ("billing/refunds/audit/SKILL.md", b"---\nname: audit\ndescription: Checks a refund\n---\n"),
    ("greet/SKILL.md", b"---\nname: greet\ndescription: Greets a guest\n---\nSay hello.\n"),
];

pub(super) fn add_to(server: ServerBuilder) -> ServerBuilder {
    match Skills::files(FILES) {
        Ok(skills) => server.extension(skills),
        Err(error) => server.invalid(error),
    }
}
