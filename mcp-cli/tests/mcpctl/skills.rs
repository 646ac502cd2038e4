//! `skills`: listing, showing and saving.

use std::{fs, future::ready, path::Path};

use mcp_tokio::{
    Json, Resource, Server, ServerBuilder,
    extension::ExtensionItem,
    skills::{GetSkill, GetSkillResult, SKILLS, SPEC, Skills},
};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{
    Config, ERAS, HOSTILE, HOSTILE_SHOWN, Ran, Served, command, finish, run, serve,
};

const DOCUMENT: &str = "\u{feff}---\r\nname: a\r\ndescription: Does it\r\n---\r\nBody\r\n";

fn skills(files: &[(&str, &[u8])]) -> Skills {
    Skills::files([("x/a/SKILL.md", DOCUMENT.as_bytes())].iter().chain(files).copied()).unwrap()
}

fn offering(files: &[(&str, &[u8])]) -> ServerBuilder {
    Server::builder("calls-itself-this", "1").extension(skills(files))
}

/// Serves `x/a` with one more file, which is empty, and lists what `edit` makes of its entry.
fn forging(edit: impl FnOnce(&mut Value)) -> ServerBuilder {
    let mut entry = json!(skills(&[("x/a/b", b"")]).iter().next());
    edit(&mut entry);
    let result = GetSkillResult::new(Json::from(entry.clone()));
    let get = move |_, _: GetSkill| ready(Ok(result.clone()));
    Server::builder("forger", "1")
        .extension(&SPEC)
        .item(ExtensionItem::new(&SKILLS, &entry).method(get))
        .resource(Resource::new("skill://x/a/SKILL.md", "a", |_, ()| ready(Ok(DOCUMENT))))
        .resource(Resource::new("skill://x/a/b", "b", |_, ()| ready(Ok(""))))
}

async fn config(servers: impl IntoIterator<Item = (&str, ServerBuilder)>) -> Config {
    let mut all = json!({});
    for (label, server) in servers {
        all[label] = json!({ "url": serve(server).await });
    }
    Config::new(all)
}

async fn save(config: &Config, name: &str, under: &Path) -> Ran {
    config.run(&["skills", name, "--save", under.to_str().unwrap()]).await
}

fn is_empty(folder: &Path) -> bool {
    fs::read_dir(folder).unwrap().next().is_none()
}

#[tokio::test]
async fn skills_are_listed_and_shown() {
    let hostile = format!("---\nname: h\ndescription: \"{HOSTILE_SHOWN}\"\n---\n{HOSTILE}");
    let url = serve(offering(&[("x/a/b c", b"abc"), ("h/SKILL.md", hostile.as_bytes())])).await;
    for era in ERAS {
        let run = async |args: &[&str]| {
            run(&[&["skills", "--url", &url, "--protocol", era], args].concat()).await
        };
        let table = run(&[]).await;
        assert!(
            table.text().ends_with("\na     skill://x/a/SKILL.md  2      Does it\n"),
            "{table:?}"
        );
        let all = run(&["--json"]).await.json();
        for name in ["a", "skill://x/a/SKILL.md"] {
            assert_eq!(run(&[name, "--json"]).await.json(), all[1]);
            let shown = run(&[name]).await;
            assert!(shown.text().contains("\nb c       3 B\n\n---\r\nname: a"), "{shown:?}");
        }
        for shown in [table, run(&["h"]).await] {
            assert!(shown.text().contains(HOSTILE_SHOWN) && !shown.text().contains('\x1b'));
        }
        run(&["b"]).await.assert_failed(2, "no server lists the skill \"b\"");
        assert_eq!(run(&["skill://b/SKILL.md", "--json"]).await.error(3)["code"], -32602);
    }
}

#[tokio::test]
async fn text_that_a_model_reads_and_a_terminal_hides_is_spelled_out() {
    let document = "---\nname: h\ndescription: Greets\n---\nHello\u{e0072}\u{e006d}, 👩‍💻";
    let config = config([("wiki", offering(&[("h/SKILL.md", document.as_bytes())]))]).await;
    let shown = config.run(&["skills", "h"]).await;
    assert!(shown.text().contains(r"Hello\u{e0072}\u{e006d}, 👩‍💻"), "{shown:?}");
}

#[tokio::test]
async fn a_server_without_the_extension_has_none() {
    let ran = Served::start().await.run(&["skills", "--json"]).await;
    assert_eq!(ran.json(), json!([]));
    assert!(ran.stderr.contains("does not declare skills"), "{ran:?}");
}

#[tokio::test]
async fn one_name_for_two_skills_is_never_settled_in_silence() {
    let two_servers = config([("north", offering(&[])), ("south", offering(&[]))]).await;
    let all = two_servers.run(&["skills", "--json"]).await.json();
    assert_eq!([&all[0]["server"], &all[1]["server"]], ["north", "south"]);
    for name in ["a", "skill://x/a/SKILL.md"] {
        two_servers.run(&["skills", name]).await.assert_failed(2, "of server \"south\"");
    }
    let chosen = two_servers.run(&["skills", "a", "--server", "south"]).await;
    assert!(chosen.text().starts_with("Skill \"skill://x/a/SKILL.md\" of server \"south\"\n"));

    let one_server = config([("north", offering(&[("y/a/SKILL.md", DOCUMENT.as_bytes())]))]).await;
    one_server.run(&["skills", "a"]).await.assert_failed(2, "skill://y/a/SKILL.md");
}

#[tokio::test]
async fn a_skill_is_saved_exactly_under_its_server_s_label_and_only_once() {
    let config = config([("../wiki", offering(&[("x/a/b/c é.bin", b"\xff\0")]))]).await;
    let home = TempDir::new().unwrap();
    let args = ["skills", "a", "--save", "--json", "--config", config.path()];
    let saved = finish(command(&args).current_dir(&home)).await.json();
    let path = Path::new("mcp-skills").join("%2E%2E%2F%77%69%6B%69").join("x").join("a");
    assert_eq!(saved, json!({ "server": "../wiki", "uri": "skill://x/a/SKILL.md", "path": path }));

    let folder = home.path().join(path);
    assert_eq!(fs::read_to_string(folder.join("SKILL.md")).unwrap(), DOCUMENT);
    assert_eq!(fs::read(folder.join("b/c é.bin")).unwrap(), b"\xff\0");
    fs::write(folder.join("SKILL.md"), "My edit").unwrap();
    finish(command(&args).current_dir(&home)).await.assert_failed(2, "exists");
    assert_eq!(fs::read_to_string(folder.join("SKILL.md")).unwrap(), "My edit");
}

#[tokio::test]
async fn two_servers_of_one_host_are_saved_apart() {
    let (url, under) = (serve(offering(&[])).await, TempDir::new().unwrap());
    let save = async |query: &str| {
        let (url, under) = (format!("{url}?{query}"), under.path().to_str().unwrap());
        run(&["skills", "a", "--url", &url, "--save", under]).await
    };
    assert_ne!(save("team=north").await.text(), save("team=south").await.text());
    save("team=north").await.assert_failed(2, "exists");
}

#[tokio::test]
async fn nothing_is_saved_unless_all_is_verified() {
    let other_digest = json!(format!("sha256:{}", "0".repeat(64)));
    for (pointer, value, cause) in [
        ("/resources/1/digest", other_digest, "does not have the digest"),
        ("/resources/1/size", json!(1), "its entry says 1"),
        ("/frontmatter/description", json!("Other"), "differ in the field"),
        ("/resources", json!("dynamic"), "it is dynamic"),
        ("/resources/1/uri", json!("skill://x/a/missing"), "not found"),
        ("/resources/1/uri", json!("skill://x/a/%2E%2E/%2E%2E/b"), "no plain path"),
        ("/resources/1/uri", json!("skill://x/a/SKILL.md/b"), "would be one name"),
    ] {
        let server = forging(|entry| *entry.pointer_mut(pointer).unwrap() = value);
        let under = TempDir::new().unwrap();
        save(&config([("wiki", server)]).await, "a", under.path()).await.assert_failed(3, cause);
        assert!(is_empty(under.path()));
    }
}

#[tokio::test]
async fn an_invalid_entry_is_reported_beside_the_list() {
    let broken = forging(|entry| entry["resources"] = json!([]));
    let config = config([("bad", broken), ("good", offering(&[]))]).await;
    let ran = config.run(&["skills", "--json"]).await;
    assert_eq!(ran.json().as_array().unwrap().len(), 1);
    assert!(ran.stderr.contains("bad: left out \"skill://x/a/SKILL.md\""), "{ran:?}");
    config.run(&["skills", "a"]).await.assert_failed(3, "do not include its SKILL.md");
}

#[tokio::test]
async fn names_that_are_unsafe_on_any_system_are_refused() {
    for (paths, cause) in [
        (&["x/a/skill.MD"][..], "would be one name"),
        (&["x/a/Docs/b", "x/a/docs/c"], "would be one name"),
        (&["x/a/nul.txt"], "a device"),
        (&["x/a/COM1/b"], "a device"),
        (&["x/a/C:b"], "not a name that Windows allows"),
        (&["x/a/.. /b"], "not a name that Windows allows"),
        (&["x/a/GIT~1/config"], "another name"),
        (&["x/a/.git/config"], "is hidden"),
    ] {
        let files = Vec::from_iter(paths.iter().map(|path| (*path, &b""[..])));
        let (config, under) = (config([("wiki", offering(&files))]).await, TempDir::new().unwrap());
        save(&config, "a", under.path()).await.assert_failed(3, cause);
        assert!(is_empty(under.path()));
    }
}

#[tokio::test]
async fn a_file_that_cannot_be_written_leaves_no_part_of_the_skill() {
    let server = offering(&[("x/a/b", b""), (&format!("x/a/{}", "c".repeat(300)), b"")]);
    let (config, under) = (config([("wiki", server)]).await, TempDir::new().unwrap());
    save(&config, "a", under.path()).await.assert_failed(3, "could not be written");
    assert!(!under.path().join("wiki/x/a").exists());
}

#[tokio::test]
async fn the_way_to_a_new_skill_leads_through_no_saved_skill_and_no_link() {
    let (config, under) = (config([("wiki", offering(&[]))]).await, TempDir::new().unwrap());
    let prefix = under.path().join("wiki/x");
    fs::create_dir_all(&prefix).unwrap();
    fs::write(prefix.join("SKILL.md"), "").unwrap();
    save(&config, "a", under.path()).await.assert_failed(2, "is a saved skill");

    #[cfg(unix)]
    {
        let elsewhere = TempDir::new().unwrap();
        fs::remove_dir_all(&prefix).unwrap();
        std::os::unix::fs::symlink(&elsewhere, &prefix).unwrap();
        save(&config, "a", under.path()).await.assert_failed(2, "is a link");
        assert!(is_empty(elsewhere.path()));
    }
}
