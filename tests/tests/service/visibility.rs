//! A property: to each user, a server with rules is a server that has only that user's items.

use std::collections::BTreeMap;

use mcp_tokio::{Prompt, Resource, ResourceTemplate, Tool, types::*, *};
use proptest::{collection::vec, prelude::*, test_runner::RngSeed};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::support::*;

const USERS: usize = 3;

/// A bit for each user who has it.
type Audience = u8;

#[derive(Clone, Copy, Debug)]
struct Thing {
    kind: u8,
    audience: Audience,
    /// Who has each of a template's two resources.
    each: [Audience; 2],
    /// The audience of a module around it. It is then mounted under a prefix.
    module: Option<Audience>,
    /// It is added while the server runs, and is then in no module.
    is_late: bool,
}

#[derive(Deserialize, JsonSchema)]
struct Which {
    which: usize,
}

fn things() -> impl Strategy<Value = Vec<Thing>> {
    let audience = || 0..1u8 << USERS;
    let parts = (
        0..4u8,
        audience(),
        [audience(), audience()],
        proptest::option::of(audience()),
        any::<bool>(),
    );
    let thing = parts.prop_map(|(kind, audience, each, module, is_late)| {
        // A template cannot be added later.
        let is_late = is_late && kind < 3;
        Thing { kind, audience, each, module: module.filter(|_| !is_late), is_late }
    });
    vec(thing, 1..10)
}

fn has(audience: Audience, user: &User) -> bool {
    (0..USERS).any(|number| audience >> number & 1 == 1 && user.is(&format!("user{number}")))
}

/// Builds the server with its rules, or else with no rule and only what `only_for` has.
struct Maker<'a> {
    things: &'a [Thing],
    only_for: Option<&'a User>,
}

impl Maker<'_> {
    fn numbered(&self, is_late: bool) -> impl Iterator<Item = (usize, Thing)> {
        let things = self.things.iter().copied().enumerate();
        things.filter(move |(_, thing)| {
            thing.is_late == is_late && self.only_for.is_none_or(|user| thing.is_for(user))
        })
    }

    fn rule(&self, audience: Audience) -> impl Fn(&User) -> bool + use<> {
        let is_open = self.only_for.is_some();
        move |user| is_open || has(audience, user)
    }

    fn tool(&self, at: usize, thing: Thing) -> Tool {
        Tool::new(name(at), move |_, ()| async move { Ok(name(at)) })
            .only_for(self.rule(thing.audience))
    }

    fn prompt(&self, at: usize, thing: Thing) -> Prompt {
        let prompt = Prompt::new(name(at), move |_, ()| async move { Ok(name(at)) });
        prompt
            .complete("which", move |_, _| async move { Ok(vec![name(at)]) })
            .only_for(self.rule(thing.audience))
    }

    fn resource(&self, at: usize, thing: Thing) -> Resource {
        let resource =
            Resource::new(uri(at, 0), name(at), move |_, ()| async move { Ok(name(at)) });
        resource.only_for(self.rule(thing.audience))
    }

    fn template(&self, at: usize, thing: Thing) -> ResourceTemplate {
        let user = self.only_for.cloned();
        let exists =
            move |which: usize| user.as_ref().is_none_or(|user| has(thing.each[which], user));
        let (all, is_open) = (
            Vec::from_iter((0..2).filter(|it| exists(*it)).map(|it| it.to_string())),
            self.only_for.is_some(),
        );
        let read = move |_, Which { which }| {
            let found = exists(which).then(|| name(at));
            async move { Ok(found.ok_or(RpcError::resource_not_found(&uri(at, which)))?) }
        };
        ResourceTemplate::new(&uri(at, "{which}"), name(at), read)
            .complete("which", move |_, _| std::future::ready(Ok(all.clone())))
            .only_for(self.rule(thing.audience))
            .each_only_for(move |user, Which { which }| is_open || has(thing.each[which], user))
    }

    fn server(&self, page_size: usize) -> Server {
        use Capability::*;
        let mut builder = [Tools, Prompts, Resources, Completions]
            .into_iter()
            .fold(server(), ServerBuilder::capability);
        for (at, thing) in self.numbered(false) {
            let module = Module::new("module").only_for(self.rule(thing.module.unwrap_or(!0)));
            builder = builder.mount(
                thing.prefix(),
                match thing.kind {
                    0 => module.tool(self.tool(at, thing)),
                    1 => module.prompt(self.prompt(at, thing)),
                    2 => module.resource(self.resource(at, thing)),
                    _ => module.resource_template(self.template(at, thing)),
                },
            );
        }
        builder.page_size(page_size).build().unwrap()
    }

    fn add_late(&self, server: &Server) {
        for (at, thing) in self.numbered(true) {
            match thing.kind {
                0 => server.add_tool(self.tool(at, thing)).unwrap(),
                1 => server.add_prompt(self.prompt(at, thing)).unwrap(),
                _ => server.add_resource(self.resource(at, thing)).unwrap(),
            }
        }
    }
}

impl Thing {
    fn is_for(&self, user: &User) -> bool {
        has(self.audience & self.module.unwrap_or(!0), user)
    }

    fn prefix(&self) -> &'static str {
        if self.module.is_some() { "in" } else { "" }
    }

    fn full_name(&self, at: usize) -> String {
        format!("{}{}", if self.module.is_some() { "in_" } else { "" }, name(at))
    }
}

fn name(at: usize) -> String {
    format!("thing{at}x")
}

fn uri(at: usize, which: impl std::fmt::Display) -> String {
    format!("test://{}/{which}", name(at))
}

/// Tries everything on every thing, and returns all that the server has sent.
async fn explore(
    maker: Maker<'_>,
    user: &User,
    revision: Revision,
    page_size: usize,
) -> Vec<Value> {
    let (server, wire) = (maker.server(page_size), Wire::of(user.clone()));
    let client = wire.link(client(revision).look_up_tools(false), &server).await;
    let mut subscriptions = vec![client.subscribe(SubscriptionFilter::lists()).await];
    maker.add_late(&server);
    settle().await;

    client.list_tools().await.unwrap();
    client.list_prompts().await.unwrap();
    client.list_resources().await.unwrap();
    client.list_resource_templates().await.unwrap();
    for (at, thing) in maker.things.iter().enumerate() {
        let name = thing.full_name(at);
        _ = client.call_tool(&name, ()).await;
        _ = client.get_prompt(&name, &[]).await;
        _ = client.complete(Reference::prompt(&name), "which", "").await;
        _ = client.complete(Reference::resource(uri(at, "{which}")), "which", "").await;
        for uri in [uri(at, 0), uri(at, 1)] {
            _ = client.read_resource(&uri).await;
            subscriptions.push(client.subscribe(SubscriptionFilter::new().resource(&uri)).await);
            server.publish(&Change::Resource(uri));
            settle().await;
        }
    }
    for (at, thing) in maker.things.iter().enumerate() {
        let name = thing.full_name(at);
        _ = (
            server.remove_tool(&name),
            server.remove_prompt(&name),
            server.remove_resource(&uri(at, 0)),
        );
        settle().await;
    }

    let is_request =
        |message: &Value| message.get("id").is_some() && message.get("method").is_some();
    let mut sent = wire.messages.take();
    sent.retain(|message| !is_request(message));
    // A cursor is opaque, and only whether there is one can be compared.
    for cursor in sent.iter_mut().filter_map(|message| message.pointer_mut("/result/nextCursor")) {
        *cursor = json!("more");
    }
    sent
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(0), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_hidden_item_appears_in_no_reply_or_notice(things in things(), user in 0..=USERS, page_size in 1..4usize) {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
        // The last user is in no audience.
        let (things, user) = (&things[..], User::new(format!("user{user}")));
        for revision in ERAS {
            let [ruled, reduced] = [None, Some(&user)].map(|only_for| {
                runtime.block_on(explore(Maker { things, only_for }, &user, revision, page_size))
            });
            prop_assert_eq!(&ruled, &reduced);

            // An error may repeat the name that the client has asked for.
            let told = json!(Vec::from_iter(ruled.iter().filter(|it| it.get("error").is_none()))).to_string();
            let seen = BTreeMap::from_iter((0..things.len()).map(|at| (at, told.contains(&name(at)))));
            prop_assert_eq!(seen, things.iter().map(|it| it.is_for(&user)).enumerate().collect());
        }
    }
}
