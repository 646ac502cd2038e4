//! Metadata and replies that bend the rules, and places that fail.

use mcp_tokio::oauth::{MemoryCredentialStore, OAuth};
use serde_json::json;
use tokio::time::{Instant, sleep};

use crate::{issuer::*, server::open, support::*, world::*};

const SITE_METADATA: &str = "https://mcp.test/.well-known/oauth-protected-resource";
const FIRST_OF_ISSUER: &str = "https://auth.test/.well-known/oauth-authorization-server";
const NOWHERE: &str = "https://mcp.test/.well-known/no-such-document";

/// A server whose challenge does not say where its metadata is.
fn tight_lipped() -> World {
    let world = World::new();
    world.stage(SERVER, 401, &[("www-authenticate", "Bearer")], "");
    world
}

fn publish(world: &World, place: &str, resource: &str) {
    world.stage(
        place,
        200,
        &[],
        json!({ "resource": resource, "authorization_servers": [ISSUER] }),
    );
}

async fn login(world: &World, oauth: OAuth) -> Result<(), String> {
    oauth.login(world.web(), SERVER).await.map_err(|error| error.to_string())
}

#[tokio::test(start_paused = true)]
async fn whatever_a_site_makes_of_an_unknown_path_leads_to_the_next() {
    for (status, body) in [
        (401, ""),
        (403, "no"),
        (500, ""),
        (502, "no backend"),
        (204, ""),
        (200, "OK"),
        (200, "\u{feff}<html>"),
        (200, r#"{"error":"not found"}"#),
        (200, "null"),
        (302, ""),
    ] {
        for resource in [SERVER, "https://mcp.test"] {
            let world = tight_lipped();
            for place in [SERVER_METADATA, NOWHERE, FIRST_OF_ISSUER] {
                world.stage(place, status, &[], body);
            }
            publish(&world, SITE_METADATA, resource);
            assert_eq!(login(&world, world.person("ada")).await, Ok(()), "{status} {body}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn an_outage_leads_to_no_other_issuer() {
    // The site's metadata may be for its other servers.
    let world = tight_lipped();
    world.stage(SERVER_METADATA, 503, &[], "");
    publish(&world, SITE_METADATA, "https://mcp.test");
    assert_has(login(&world, world.person("ada")).await.unwrap_err(), "503");
    login(&world, world.person("ada").issuer(ISSUER)).await.unwrap();

    // The server has said where to look.
    let world = World::new();
    world.stage(SERVER_METADATA, 502, &[], "");
    publish(&world, SITE_METADATA, SERVER);
    assert_has(login(&world, world.person("ada")).await.unwrap_err(), "502");

    // Nor is the server taken for its own issuer.
    let world = tight_lipped();
    for place in [SERVER_METADATA, SITE_METADATA] {
        world.stage(place, 502, &[], "");
    }
    assert_has(login(&world, world.person("ada")).await.unwrap_err(), "502");
    assert_eq!(world.count("https://mcp.test/.well-known/oauth-authorization-server"), 0);
    // Unless that is how its gateway answers any path.
    world.stage(NOWHERE, 502, &[], "");
    login(&world, world.person("ada")).await.unwrap_err();
    assert_eq!(world.count("https://mcp.test/.well-known/oauth-authorization-server"), 1);

    // An earlier sign-in says who the issuer is.
    let world = tight_lipped();
    let person = world.person("ada").store(MemoryCredentialStore::new());
    login(&world, person.clone()).await.unwrap();
    world.stage(SERVER_METADATA, 502, &[], "");
    let other = json!({ "resource": SERVER, "authorization_servers": ["https://other.test"] });
    world.stage(SITE_METADATA, 200, &[], other);
    assert_has(login(&world, person).await.unwrap_err(), "502");
}

#[tokio::test(start_paused = true)]
async fn a_brief_outage_is_waited_out() {
    let world = World::new();
    world.stage(SERVER_METADATA, 503, &[], "");
    let recovery = async {
        while world.count(SERVER_METADATA) == 0 {
            sleep(SECOND / 10).await;
        }
        world.state().staged.clear();
    };
    tokio::join!(login(&world, world.person("ada")), recovery).0.unwrap();
}

#[tokio::test(start_paused = true)]
async fn the_named_place_may_be_relative_or_have_lost_its_https() {
    for place in ["/about", "http://mcp.test/about"] {
        let world = World::new();
        let challenge = format!("Bearer resource_metadata={place}");
        world.stage(SERVER, 401, &[("www-authenticate", &challenge)], "");
        world.stage("https://mcp.test/about", 301, &[("location", "http://mcp.test/about/")], "");
        publish(&world, "https://mcp.test/about/", "https://mcp.test");
        login(&world, world.person("ada")).await.unwrap();
        assert_eq!(world.state().visits[0]["resource"], "https://mcp.test");
    }
}

#[tokio::test(start_paused = true)]
async fn an_issuer_s_metadata_is_found_under_its_own_path() {
    let (world, tenant) = (World::new(), "https://auth.test/tenant");
    let resource = json!({ "resource": SERVER, "authorization_servers": [tenant] });
    world.stage(SERVER_METADATA, 200, &[], resource);
    let error = login(&world, world.person("ada")).await.unwrap_err();
    assert_has(error, "oauth-authorization-server/tenant\" answered 404");

    let mut metadata = world.state().issuer.metadata.clone();
    metadata["issuer"] = tenant.into();
    world.stage(&format!("{tenant}/.well-known/oauth-authorization-server"), 200, &[], metadata);
    login(&world, world.person("ada")).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn no_odd_member_of_a_document_costs_the_sign_in() {
    let world = tight_lipped();
    let resource = json!({
        "resource": ["https://other.test", SERVER],
        "authorization_servers": ISSUER,
        "scopes_supported": ["a b", null, 7],
    });
    world.stage(SERVER_METADATA, 200, &[], format!("\u{feff}{resource}"));
    world.stage(FIRST_OF_ISSUER, 200, &[], json!({ "issuer": ISSUER }));
    for (member, value) in [
        ("token_endpoint", json!("/token")),
        ("revocation_endpoint", json!(false)),
        ("jwks_uri", json!({})),
        ("scopes_supported", json!("offline_access")),
        ("code_challenge_methods_supported", json!("S256")),
        ("token_endpoint_auth_methods_supported", json!([null, "none"])),
        ("client_id_metadata_document_supported", json!("false")),
    ] {
        world.state().issuer.metadata[member] = value;
    }
    world.stage("https://auth.test/register", 308, &[("location", "register/")], "");
    let registered = json!({ "client_id": 42, "client_secret": null, "error": null });
    world.stage("https://auth.test/register/", 200, &[], registered);

    login(&world, world.person("ada")).await.unwrap();
    let asked =
        ["resource", "scope", "client_id"].map(|name| world.state().visits[0][name].clone());
    assert_eq!(asked, [SERVER, "a b offline_access", "42"]);

    world.state().issuer.metadata["authorization_response_iss_parameter_supported"] = "true".into();
    assert_has(login(&world, world.person("ada")).await.unwrap_err(), "`iss` is missing");
}

#[tokio::test(start_paused = true)]
async fn a_token_is_taken_from_any_reply_that_plainly_has_one() {
    for reply in [
        r#"{"access_token":"TOKEN","token_type":"user","expires_in":"100","scope":["mcp"]}"#,
        "\u{feff}{\"access_token\":\"TOKEN\",\"token_type\":null,\"expires_in\":100.5,\"error\":\"\"}",
        "access_token=TOKEN&token_type=bearer&expires_in=100\n",
    ] {
        let world = World::new();
        world.stage(TOKEN_ENDPOINT, 200, &[], reply.replace("TOKEN", &world.token(json!({}))));
        let robot =
            OAuth::client_credentials(mcp_tokio::oauth::ClientIdentity::secret("robot", "s"));
        let client = world.connect(client(MODERN), robot).await.unwrap();
        for (wait, grants) in [(80, 1), (15, 2)] {
            sleep(wait * SECOND).await;
            assert_eq!(
                (whoami(&client).await.unwrap(), world.grants().len()),
                ("ada".into(), grants)
            );
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_reply_without_a_bearer_token_says_what_it_has() {
    for (status, reply, why) in [
        (200, json!({ "access_token": "t", "token_type": "dpop" }), "\"dpop\" token"),
        (200, json!({ "token": "t" }), "no `access_token`"),
        (200, json!({ "error": { "message": "app is suspended" } }), "app is suspended"),
        (403, json!({ "message": "app is suspended" }), "403 Forbidden: app is suspended"),
    ] {
        let world = World::new();
        world.stage(TOKEN_ENDPOINT, status, &[], reply);
        assert_has(login(&world, world.person("ada")).await.unwrap_err(), why);
    }
}

#[tokio::test(start_paused = true)]
async fn a_body_that_is_left_open_is_not_waited_for() {
    let (world, start) = (World::new(), Instant::now());
    world.state().leaves_bodies_open = true;
    login(&world, world.person("ada")).await.unwrap();
    assert!(start.elapsed() < 10 * SECOND);
}

#[tokio::test(start_paused = true)]
async fn a_key_is_judged_only_by_the_members_that_matter() {
    for (member, value, status) in [
        ("x5c", json!("not a list"), 200),
        ("key_ops", json!("verify"), 200),
        ("use", json!("enc"), 401),
        ("kid", json!("another"), 401),
    ] {
        let world = World::new();
        let mut key = world.state().issuer.key.public();
        key[member] = value;
        key["x"] = format!("{}=", key["x"].as_str().unwrap()).into();
        let keys = json!([null, { "kty": "RSA", "n": "!" }, { "kty": "oct", "k": "YQ" }, key]);
        world.stage(KEYS, 200, &[], json!({ "keys": keys }));
        assert_eq!(open(&world, &world.token(json!({})), LEGACY).await.status, status, "{member}");
    }
}
