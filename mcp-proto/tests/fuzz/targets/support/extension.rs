//! An extension with every kind of rule, which both applications have.

use mcp_proto::extension::{Kind, Rule, Spec};

static ITEMS: Kind = Kind::by_name("items").topic("itemsChanged");

pub(super) static SPEC: Spec = Spec::new(
    "x.test/x",
    &[
        Rule::request("x/list").lists(&ITEMS),
        Rule::request("x/use").uses(&ITEMS).in_headers().rounds(),
        Rule::request("x/stream").by_name().streams(),
        Rule::request("x/mutual").needs_client(),
        Rule::notification("x/note").of_call(),
        Rule::notification("x/changed").topic("itemsChanged"),
    ],
);
