//! Skills on the disk.

use std::{fs, path::Path};

use mcp_tokio::skills::Skills;
use tempfile::TempDir;

use crate::{
    client, document, offering, skills_of,
    support::{MODERN, assert_has, link},
};

/// A secret, and beside it the folder `skills`, which has the skill `a`.
struct Disk(TempDir);

impl Disk {
    fn new() -> Self {
        let disk = Self(TempDir::new().unwrap());
        disk.write("secret", "key");
        disk.write("skills/a/SKILL.md", &document("a"));
        disk
    }

    fn write(&self, path: impl AsRef<Path>, text: &str) {
        let path = self.0.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    #[cfg(unix)]
    fn link(&self, path: &str, target: &str) {
        std::os::unix::fs::symlink(target, self.0.path().join(path)).unwrap();
    }

    fn read(&self, folder: &str) -> Result<Skills, String> {
        Skills::folder(self.0.path().join(folder)).map_err(|error| error.to_string())
    }
}

async fn served(skills: Skills) -> Vec<String> {
    let client = link(client(MODERN), &offering(skills).build().unwrap()).await;
    client.list_resources().await.unwrap().into_iter().map(|resource| resource.uri).collect()
}

#[tokio::test(start_paused = true)]
async fn hidden_files_litter_and_what_is_in_no_skill_are_left_out() {
    let disk = Disk::new();
    for path in
        ["a/.env", "a/.git/config", "a/SKILL.md~", "a/x/__pycache__/y", "README.md", "a/x/y"]
    {
        disk.write(format!("skills/{path}"), "");
    }
    disk.write("skills/.drafts/b/SKILL.md", &document("b"));
    // A folder that is a skill has its own name, however it is reached.
    for folder in ["skills", "skills/a", "skills/a/x/.."] {
        assert_eq!(
            served(disk.read(folder).unwrap()).await,
            ["skill://a/SKILL.md", "skill://a/x/y"]
        );
    }
}

#[cfg(unix)]
#[tokio::test(start_paused = true)]
async fn so_is_what_macos_windows_and_emacs_put_beside_a_file() {
    for name in ["#SKILL.md#", "SKILL.md:Zone.Identifier", "Icon\r"] {
        let disk = Disk::new();
        disk.write(format!("skills/a/{name}"), "");
        assert_eq!(served(disk.read("skills").unwrap()).await, ["skill://a/SKILL.md"]);
    }
}

#[tokio::test(start_paused = true)]
async fn an_empty_folder_offers_no_skills() {
    let empty = TempDir::new().unwrap();
    assert!(served(Skills::folder(empty.path()).unwrap()).await.is_empty());
}

#[tokio::test(start_paused = true)]
async fn what_is_served_is_what_was_read() {
    let disk = Disk::new();
    let server = offering(disk.read("skills").unwrap()).build().unwrap();
    disk.write("skills/a/SKILL.md", "Edited");
    let listing = skills_of(&link(client(MODERN), &server).await).list().await.unwrap();
    assert_eq!(listing.skills[0].load().await.unwrap().document().text(), document("a"));
}

#[test]
fn an_error_names_the_file() {
    let disk = Disk::new();
    disk.write("skills/b/SKILL.md", "---\nname: b\n");
    let path = disk.0.path().join("skills").join("b").join("SKILL.md");
    for folder in ["skills", "skills/b"] {
        let error = disk.read(folder).unwrap_err().replace(r"\\", "/");
        assert_has(&error, &path.to_string_lossy().replace('\\', "/"));
        assert_has(error, "not closed");
    }
    assert_has(disk.read("skils").unwrap_err(), "skils");
}

#[test]
fn a_file_from_the_program_must_be_in_a_skill_and_be_given_once() {
    for (path, cause) in [("b/x", "has no SKILL.md"), ("a/SKILL.md", "given twice")] {
        let files = [("a/SKILL.md", document("a")), (path, String::new())];
        assert_has(Skills::files(files).unwrap_err(), cause);
    }
}

#[cfg(unix)]
#[tokio::test(start_paused = true)]
async fn a_link_may_lead_to_the_folder_or_to_a_file_in_it() {
    let disk = Disk::new();
    disk.write("skills/LICENSE", "Free");
    disk.link("skills/a/LICENSE", "../LICENSE");
    disk.link("current", "skills");
    let skills = disk.read("current").unwrap();
    assert_eq!(served(skills).await, ["skill://a/LICENSE", "skill://a/SKILL.md"]);
}

#[cfg(unix)]
#[test]
fn any_other_link_is_refused() {
    for (path, target, cause) in [
        ("skills/a/x", "../../secret", "leaves the folder"),
        ("skills/a/x", "../.env", "a hidden file"),
        ("skills/a/x", "../..", "links to folders"),
        ("skills/x", ".", "links to folders"),
        ("skills/a/x", "nowhere", "No such file"),
    ] {
        let disk = Disk::new();
        disk.write("skills/.env", "key");
        disk.link(path, target);
        let error = disk.read("skills").unwrap_err();
        assert_has(&error, path);
        assert_has(error, cause);
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_special_file_and_a_name_that_is_not_text_are_refused() {
    use std::{
        ffi::OsStr,
        os::unix::{ffi::OsStrExt, net::UnixListener},
    };

    let disk = Disk::new();
    disk.write(OsStr::from_bytes(b"skills/a/caf\xe9"), "");
    assert_has(disk.read("skills").unwrap_err(), "not UTF-8");

    let disk = Disk::new();
    let _socket = UnixListener::bind(disk.0.path().join("skills/a/socket")).unwrap();
    assert_has(disk.read("skills").unwrap_err(), "not a regular file");
}
