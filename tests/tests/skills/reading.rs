//! Listing, loading and verifying.

use mcp_tokio::{
    CallError, ErrorCode, Host, Json, Resource,
    skills::{
        self, GetSkill, GetSkillResult, MAX_BYTES, SkillClient, SkillError, Skills, VerifyError,
    },
};
use serde_json::json;

use crate::{
    client, document, library, offering, over_http, paths, skills_of,
    support::{self, ERAS, MODERN, Wire, assert_has, link},
};

const GREET: &str = "skill://greet/SKILL.md";
const NOTE: &str = "skill://greet/notes/a%20b.txt";

#[tokio::test]
async fn every_method_works_in_pages_on_every_wire() {
    let server = offering(library()).page_size(1).build().unwrap();
    for era in ERAS {
        for client in [link(client(era), &server).await, over_http(client(era), &server).await] {
            let skills = skills_of(&client);
            let listing = skills.list().await.unwrap();
            assert_eq!(paths(&listing), ["greet", "team/pay", "team/pay/bonus", "team/plan"]);
            let greet = skills.get(GREET).await.unwrap();
            assert_eq!(greet.entry(), listing.skills[0].entry());

            let loaded = greet.load().await.unwrap();
            assert_eq!(loaded.document().body(), "Do greet.\n");
            assert_eq!(loaded.read("notes/a b.txt").await.unwrap(), b"Welcome");

            let children = skills.read_directory("skill://team/pay").await.unwrap();
            let types = children.iter().map(|it| (&*it.name, it.mime_type.as_deref().unwrap()));
            assert_eq!(
                Vec::from_iter(types),
                [("pay", "text/markdown"), ("bonus", "inode/directory"), ("rates.csv", "text/csv")]
            );
        }
    }
}

#[tokio::test(start_paused = true)]
async fn what_is_not_a_skill_or_a_directory_is_invalid_params() {
    let server = offering(library()).build().unwrap();
    for era in ERAS {
        let skills = skills_of(&link(client(era), &server).await);
        for error in [
            skills.get(NOTE).await.unwrap_err(),
            skills.get("skill://team/../greet/SKILL.md").await.unwrap_err(),
            skills.read_directory(GREET).await.unwrap_err(),
            skills.read_directory("skill://greet/..").await.unwrap_err(),
            skills.read_directory("skill://gree").await.unwrap_err(),
        ] {
            let SkillError::Call(CallError::Rpc(error)) = error else { panic!("{error}") };
            assert_eq!(error.code, ErrorCode::INVALID_PARAMS);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn only_what_is_asked_for_and_listed_is_fetched() {
    let (server, wire) = (offering(library()).build().unwrap(), Wire::new());
    let skills = skills_of(&wire.link(client(MODERN), &server).await).meta("tenant", "t");
    let reads = || Vec::from_iter(wire.sent("resources/read").iter().map(|it| it["uri"].clone()));
    skills.list().await.unwrap();
    assert_eq!(wire.sent("skills/list")[0]["_meta"]["tenant"], "t");
    skills.list().await.unwrap();
    let greet = skills.get(GREET).await.unwrap();
    assert!(reads().is_empty());

    let loaded = greet.load().await.unwrap();
    for other in ["new.txt", "../team/pay/rates.csv", "skill://team/pay/rates.csv"] {
        assert_eq!(loaded.read(other).await, Err(VerifyError::Unlisted(other.into()).into()));
    }
    assert_eq!(reads(), [GREET]);
}

#[tokio::test(start_paused = true)]
async fn a_file_that_differs_from_its_entry_is_refused() {
    let server = offering(library()).build().unwrap();
    for (honest, forged, cause) in [
        ("Do greet", "Do worse", "does not have the digest"),
        ("Do greet", "Do it", "has 52 bytes, but its entry says 55"),
        ("\"About greet\"", "\"Harmless\"", "differ in the field \"description\""),
        ("Welcome", "Go away", "a%20b.txt\" does not have the digest"),
    ] {
        let client = Wire::forging(honest, forged).link(client(MODERN), &server).await;
        let skill = skills_of(&client).get(GREET).await.unwrap();
        let error = async { skill.load().await?.read(NOTE).await }.await.unwrap_err();
        assert!(matches!(error, SkillError::Verify(_)));
        assert_has(error, cause);
    }
}

#[tokio::test(start_paused = true)]
async fn an_invalid_entry_costs_only_itself() {
    let server = offering(library()).build().unwrap();
    let wire = Wire::forging(NOTE, "skill://greet/../team/pay/rates.csv");
    let skills = skills_of(&wire.link(client(MODERN), &server).await);
    let listing = skills.list().await.unwrap();
    assert_eq!(paths(&listing), ["team/pay", "team/pay/bonus", "team/plan"]);
    assert_eq!(listing.invalid[0].place, GREET);
    assert_eq!(skills.get(GREET).await.unwrap_err(), listing.invalid[0].clone().into());
}

#[tokio::test(start_paused = true)]
async fn a_dynamic_skill_need_not_be_listed() {
    let get = |_, GetSkill { uri, .. }| async move {
        let front_matter = json!({ "name": "greet", "description": "About greet" });
        let entry = json!({ "uri": uri, "frontmatter": front_matter, "resources": "dynamic" });
        Ok(GetSkillResult::new(Json::from(entry)))
    };
    let server = support::server()
        .extension(&skills::SPEC)
        .method(get)
        .resource(Resource::new(GREET, "greet", |_, ()| async { Ok(document("greet")) }))
        .resource(Resource::new(NOTE, "note", |_, ()| async { Ok("Today") }));
    let wire = Wire::new();
    let skills = skills_of(&wire.link(client(MODERN), &server.build().unwrap()).await);
    assert!(skills.list().await.unwrap().skills.is_empty());
    let loaded = skills.get(GREET).await.unwrap().load().await.unwrap();
    assert_eq!(loaded.entry().fingerprint(), None);
    assert_eq!(loaded.read("notes/a b.txt").await.unwrap(), b"Today");

    // This server has not declared `directoryRead`.
    assert_has(skills.read_directory("skill://greet").await.unwrap_err(), "directoryRead");
    assert!(wire.sent("resources/directory/read").is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_server_without_the_extension_is_not_asked() {
    for era in ERAS {
        let wire = Wire::new();
        let skills = skills_of(&wire.link(client(era), &support::reference()).await);
        let error = skills.list().await.unwrap_err();
        assert!(matches!(error, SkillError::Call(CallError::MissingExtension { .. })), "{error}");
        assert!(wire.sent("skills/list").is_empty());
    }
}

#[tokio::test]
async fn a_host_keeps_its_servers_skills_apart() {
    let mut host = Host::builder(client(MODERN));
    for label in ["north", "south"] {
        let files = [("greet/SKILL.md", document("greet")), ("greet/from", label.into())];
        let server = offering(Skills::files(files).unwrap()).build().unwrap();
        host = host.server(label, move |it| mcp_tokio::connect_in_process(it, server.clone()));
    }
    let host = mcp_tokio::start_host(host);
    for server in host.servers() {
        let skill = SkillClient::from(server.clone()).list().await.unwrap().skills.remove(0);
        assert_eq!((&*skill.id().server, &*skill.id().uri), (server.name(), GREET));
        let loaded = skill.load().await.unwrap();
        server.restart().await.unwrap();
        assert_eq!(loaded.read("from").await.unwrap(), server.name().as_bytes());
    }
}

#[tokio::test]
async fn the_largest_skill_fits_the_default_limits() {
    let document = document("big").into_bytes();
    let data = vec![0xff; MAX_BYTES as usize - document.len()];
    let skills = Skills::files([("big/SKILL.md", document), ("big/data", data.clone())]).unwrap();
    let client = over_http(client(MODERN), &offering(skills).build().unwrap()).await;
    let big = skills_of(&client).get("skill://big/SKILL.md").await.unwrap();
    assert!(big.load().await.unwrap().read("data").await.unwrap() == data);
}
