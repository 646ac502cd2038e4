//! Sets of items, merged or mounted.

use std::sync::Arc;

use mcp_tokio::{
    Context, Error, Module, Prompt, Resource, ResourceTemplate, Tool, blocking, with_state,
};

use crate::support::*;

async fn tell(state: Arc<str>, _: Context, (): ()) -> Result<String, Error> {
    Ok(state.to_string())
}

fn shop(state: &str) -> Module {
    let state = Arc::from(state);
    Module::new("shop")
        .tool(Tool::new("tell", with_state(&state, tell)))
        .prompt(Prompt::new("tell", with_state(&state, tell)))
}

#[tokio::test(start_paused = true)]
async fn each_mount_has_its_own_names_and_its_own_state() {
    let note = Resource::new("a:note", "note", with_state(&Arc::from("note"), tell));
    let europe =
        Module::new("europe").mount("fr", shop("Paris")).merge(shop("Brussels")).resource(note);
    let server = server().mount("eu", europe).merge(shop("home")).build().unwrap();
    let client = link(client(MODERN), &server).await;

    let names = ["eu_fr_tell", "eu_tell", "tell"];
    assert_eq!(
        Vec::from_iter(client.list_tools().await.unwrap().into_iter().map(|it| it.name)),
        names
    );
    assert_eq!(
        Vec::from_iter(client.list_prompts().await.unwrap().into_iter().map(|it| it.name)),
        names
    );
    for (name, state) in names.into_iter().zip(["Paris", "Brussels", "home"]) {
        assert_eq!(client.call_tool(name, ()).await.unwrap().text(), state);
    }
    let [note] = client.list_resources().await.unwrap().try_into().unwrap();
    assert_eq!((&*note.uri, &*note.name), ("a:note", "eu_note"));
    client.read_resource("a:note").await.unwrap();
}

#[test]
fn a_clash_fails_the_build_and_names_both_sides() {
    let note = || Resource::new("a:note", "note", |_, ()| async { Ok("") });
    let family = |name, uri| {
        Module::new(name)
            .resource_template(ResourceTemplate::new(uri, "t", |_, ()| async { Ok("") }))
    };
    let own = Tool::new("a_tell", |_, ()| async { Ok("") });
    let table = [
        (
            server().merge(family("x", "a:{id}")).merge(family("y", "a:{key}")),
            r#"template "a:{key}" was added twice, by the module "x" and by the module "y""#,
        ),
        (
            server().merge(shop("")).merge(Module::new("mall").merge(shop(""))),
            r#"tool "tell" was added twice, by the module "shop" and by the module "mall/shop""#,
        ),
        (
            server().tool(own).mount("a", shop("")),
            r#"tool "a_tell" was added twice, by the server itself and by the module "shop""#,
        ),
        (
            server()
                .mount("a", Module::new("x").resource(note()))
                .mount("b", Module::new("y").resource(note())),
            r#"resource "a:note" was added twice, by the module "x" and by the module "y""#,
        ),
    ];
    for (builder, expected) in table {
        assert_has(builder.build().unwrap_err(), expected);
    }
}

#[tokio::test]
async fn state_reaches_a_function_that_blocks() {
    let tool =
        Tool::new("tell", blocking(with_state(&7, |state: u8, _, ()| Ok(state.to_string()))));
    let client = link(client(MODERN), &serving(tool)).await;
    assert_eq!(client.call_tool("tell", ()).await.unwrap().text(), "7");
}
