//! The Skills extension, between our server and our client.

use std::future::pending;

use mcp_tokio::{
    Client, ClientBuilder, HttpOptions, Revision, Server, ServerBuilder,
    skills::{self, Listing, RemoteSkill, SkillClient, Skills},
};
use tokio::net::TcpListener;

mod access;
mod folders;
mod reading;
#[allow(dead_code, reason = "it is shared with the tests of the service")]
#[path = "../service/support.rs"]
mod support;

/// A `SKILL.md`.
fn document(name: &str) -> String {
    format!("---\nname: {name}\ndescription: About {name}\n---\nDo {name}.\n")
}

/// Two skills under one prefix, one with another inside it, and a third at the top.
fn library() -> Skills {
    let files = [
        ("greet/SKILL.md", document("greet")),
        ("greet/notes/a b.txt", "Welcome".into()),
        ("team/pay/SKILL.md", document("pay")),
        ("team/pay/rates.csv", "a,1".into()),
        ("team/pay/bonus/SKILL.md", document("bonus")),
        ("team/plan/SKILL.md", document("plan")),
    ];
    Skills::files(files).unwrap()
}

fn offering(skills: Skills) -> ServerBuilder {
    support::server().extension(skills)
}

fn client(revision: Revision) -> ClientBuilder {
    support::client(revision).extension(&skills::SPEC)
}

fn skills_of(client: &Client) -> SkillClient {
    SkillClient::new("ours", client.clone())
}

async fn over_http(client: ClientBuilder, server: &Server) -> Client {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/mcp", listener.local_addr().unwrap());
    let service = mcp_tokio::http_service(server.clone(), HttpOptions::new());
    tokio::spawn(mcp_tokio::serve_http_with(service, listener, pending()));
    mcp_tokio::connect_http(client, url).await.unwrap()
}

fn paths(listing: &Listing<RemoteSkill>) -> Vec<&str> {
    listing.skills.iter().map(|skill| skill.entry().path()).collect()
}
