//! What is hidden from a user looks as if it did not exist.

use std::future::ready;

use mcp_tokio::{
    Client, ErrorCode, Item, ItemKind, Server, User,
    skills::{SKILLS, Skills},
};
use serde_json::{Value, json};

use crate::{
    client, document, library, offering, paths, skills_of,
    support::{ERAS, MODERN, code, link, link_as},
};

/// The answer to each way of asking about `pay` and `bonus`, the skill inside it.
async fn probe(client: &Client) -> Vec<String> {
    let mut requests = vec![("skills/list", json!({})), ("resources/list", json!({}))];
    for path in ["", "/pay", "/pay/bonus", "/pay/SKILL.md", "/pay/rates.csv", "/pay/bonus/SKILL.md"]
    {
        for method in ["skills/get", "resources/read", "resources/directory/read"] {
            requests.push((method, json!({ "uri": format!("skill://team{path}") })));
        }
    }
    let mut answers = Vec::new();
    for (method, params) in requests {
        let answer = client.request_raw(method, params.clone()).await;
        let answer = answer.map(|it| it.parse::<Value>().unwrap());
        answers.push(format!("{method} {params}: {answer:?}"));
    }
    answers
}

/// Only `boss` can tell `server` from one that never had `pay`.
async fn assert_hides_pay(server: Server) {
    let others = [
        ("greet/SKILL.md", document("greet")),
        ("greet/notes/a b.txt", "Welcome".into()),
        ("team/plan/SKILL.md", document("plan")),
    ];
    let without = offering(Skills::files(others).unwrap()).build().unwrap();
    let with = offering(library()).build().unwrap();
    for era in ERAS {
        for (user, same_as) in [("clerk", &without), ("boss", &with)] {
            let seen = probe(&link_as(User::new(user), client(era), &server).await).await;
            assert_eq!(seen, probe(&link(client(era), same_as).await).await);
        }
    }
}

fn hiding(is_secret: impl Fn(&Item) -> bool + Send + Sync + 'static) -> Server {
    let server = offering(library()).filter(move |cx, mut items| {
        items.retain(|item| cx.user().is("boss") || !is_secret(item));
        ready(Ok(items))
    });
    server.build().unwrap()
}

#[tokio::test(start_paused = true)]
async fn a_rule_hides_a_skill_with_those_around_and_inside_it() {
    for name in ["pay", "bonus"] {
        let skills = library().only_for(move |user, skill| user.is("boss") || skill.name() != name);
        assert_hides_pay(offering(skills).build().unwrap()).await;
    }
}

#[tokio::test(start_paused = true)]
async fn so_does_a_filter_that_hides_its_entry_or_its_document() {
    for kind in [ItemKind::Extension(&SKILLS), ItemKind::Resource] {
        for uri in ["skill://team/pay/SKILL.md", "skill://team/pay/bonus/SKILL.md"] {
            assert_hides_pay(hiding(move |item| item.kind() == kind && item.name() == uri)).await;
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_prefix_with_only_hidden_skills_does_not_exist() {
    let server = hiding(|item| item.name().starts_with("skill://team/"));
    let skills = skills_of(&link(client(MODERN), &server).await);
    assert_eq!(paths(&skills.list().await.unwrap()), ["greet"]);
    let unknown = skills.read_directory("skill://none").await.unwrap_err();
    assert_eq!(skills.read_directory("skill://team").await.unwrap_err(), unknown);
}

#[tokio::test(start_paused = true)]
async fn a_filter_that_fails_is_not_taken_for_an_answer() {
    let server = offering(library()).filter(|_, items: Vec<Item>| {
        let is_down = items.iter().any(|item| item.kind() == ItemKind::Extension(&SKILLS));
        ready(if is_down { Err("the directory is down".into()) } else { Ok(items) })
    });
    let client = link(client(MODERN), &server.build().unwrap()).await;
    assert_eq!(code(client.list_resources().await), ErrorCode::INTERNAL_ERROR);
    assert_eq!(
        code(client.read_resource("skill://greet/SKILL.md").await),
        ErrorCode::INTERNAL_ERROR
    );
}
