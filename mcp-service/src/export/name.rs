//! Gives each tool a valid name of its own.

use std::collections::{HashMap, HashSet};

use serde_json::json;

use super::Exportable;

/// Each tool gets the first spelling that is valid and that no other wants. A contested one goes to
/// nobody, so the order of the tools does not matter.
pub(super) fn assign<T: Exportable>(tools: &[T], alphabet: &Alphabet) -> Vec<String> {
    let spellings: [&dyn Fn(&T) -> String; 4] = [
        &|tool| tool.export_name().to_owned(),
        &qualified,
        &|tool| alphabet.mend(tool, hash(&json!([tool.server_name(), tool.export_name()]))),
        &|tool| alphabet.mend(tool, hash(&json!(tool.definition()))),
    ];
    let mut names = vec![None; tools.len()];
    let mut taken = HashSet::new();
    for spell in spellings {
        let mut claims = HashMap::<_, Vec<_>>::new();
        for (tool, slot) in tools.iter().zip(&mut names).filter(|(_, slot)| slot.is_none()) {
            claims.entry(spell(tool)).or_default().push(slot);
        }
        for (name, mut slots) in claims {
            if let [slot] = &mut slots[..]
                && alphabet.allows(&name)
                && taken.insert(name.clone())
            {
                **slot = Some(name);
            }
        }
    }

    // The rest are identical, so they are numbered. One counter for all keeps the search linear.
    let mut serial = 0;
    let mut number = |tool| loop {
        serial += 1;
        let name = alphabet.mend(tool, serial);
        if !taken.contains(&name) {
            return name;
        }
    };
    names.into_iter().zip(tools).map(|(name, tool)| name.unwrap_or_else(|| number(tool))).collect()
}

/// Names of ASCII letters, digits and some punctuation.
#[derive(Clone, Copy)]
pub(super) struct Alphabet {
    pub(super) punctuation: &'static str,
    /// An underscore counts as a letter.
    pub(super) letter_first: bool,
    pub(super) max_len: usize,
}

impl Alphabet {
    pub(super) fn allows(&self, name: &str) -> bool {
        name.len() <= self.max_len && self.starts(name) && name.chars().all(|c| self.has(c))
    }

    /// As much of the tool's name as can be kept, and then `suffix`.
    fn mend(&self, tool: &impl Exportable, suffix: u32) -> String {
        let (name, suffix) = (qualified(tool), format!("_{suffix:08x}"));
        let lead = (!self.starts(&name)).then_some('_');
        let stem = lead.into_iter().chain(name.chars().map(|c| if self.has(c) { c } else { '_' }));
        stem.take(self.max_len - suffix.len()).chain(suffix.chars()).collect()
    }

    fn starts(&self, name: &str) -> bool {
        name.starts_with(|c: char| !self.letter_first || c.is_ascii_alphabetic() || c == '_')
    }

    fn has(&self, c: char) -> bool {
        c.is_ascii_alphanumeric() || self.punctuation.contains(c)
    }
}

fn qualified(tool: &impl Exportable) -> String {
    match tool.server_name() {
        Some(server) => format!("{server}__{}", tool.definition().name),
        None => tool.export_name().to_owned(),
    }
}

/// FNV-1a. Names live on in stored conversations, and std's hasher may change with any release.
pub(crate) fn hash(value: &serde_json::Value) -> u32 {
    let step = |hash: u32, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193);
    value.to_string().bytes().fold(0x811c_9dc5, step)
}
