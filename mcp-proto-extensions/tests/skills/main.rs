//! The rules of the Skills extension.

use std::collections::BTreeMap;

use mcp_proto_extensions::skills::{Family, InvalidSkill};

mod documents;
mod entries;
mod families;
mod fuzz;
mod verifying;

/// A `SKILL.md` with `more` in its front matter.
fn document(name: &str, more: &str) -> String {
    format!("---\nname: {name}\ndescription: Does it\n{more}---\nBody\n")
}

fn families<B: AsRef<[u8]>>(files: &[(&str, B)]) -> Result<Vec<Family>, InvalidSkill> {
    let files = BTreeMap::from_iter(files.iter().map(|(path, it)| (path.to_string(), it.as_ref())));
    Family::find_all(&files.keys().cloned().collect(), |path| Ok(files[path].to_vec()))
}

#[track_caller]
fn assert_has(text: impl ToString, part: &str) {
    let text = text.to_string();
    assert!(text.contains(part), "{part:?} is not in {text:?}");
}

#[test]
#[expect(clippy::disallowed_methods, reason = "the seeds are files")]
fn the_fuzzer_s_seeds_pass() {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/../fuzz/seeds/skills");
    let seeds = Vec::from_iter(std::fs::read_dir(folder).unwrap());
    assert!(!seeds.is_empty());
    for seed in seeds {
        fuzz::run(&std::fs::read(seed.unwrap().path()).unwrap());
    }
}
