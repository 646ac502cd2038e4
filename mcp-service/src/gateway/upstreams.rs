//! A gateway's servers and their prefixes, as they stand between two edits.

use std::{
    collections::HashMap,
    sync::{Arc, atomic::Ordering::Relaxed},
};

use super::{settings::Settings, upstream::Upstream};
use crate::host::{SEPARATOR, Source, prefixes};

#[derive(Default)]
pub(super) struct Upstreams {
    /// Each with what comes before its names: nothing, or its prefix and the separator.
    all: Vec<(String, Arc<Upstream>)>,
    /// Empty unless names are prefixed.
    by_prefix: HashMap<String, usize>,
}

impl Upstreams {
    /// The same with `sources` added or replaced, and without the others that have `changed`.
    pub(super) fn edited(
        &self,
        changed: &[String],
        sources: impl IntoIterator<Item = (String, Source)>,
        settings: &Arc<Settings>,
    ) -> Self {
        let is_kept = |it: &Upstream| changed.iter().all(|name| **name != *it.name);
        let slot =
            |(_, it): &(_, Arc<Upstream>)| (it.name.clone(), is_kept(it).then(|| it.clone()));
        let mut slots = Vec::from_iter(self.all.iter().map(slot));
        for (name, source) in sources {
            let is_enabled = !matches!(source, Source::Disabled);
            let upstream = is_enabled.then(|| Upstream::new(&name, source, settings.clone()));
            match slots.iter_mut().find(|(known, _)| **known == *name) {
                Some(slot) => slot.1 = upstream,
                None => slots.push((name.into(), upstream)),
            }
        }
        let all = slots.into_iter().filter_map(|(_, upstream)| upstream);
        Self::new(all.collect(), settings.options.prefixes_names)
    }

    pub(super) fn all(&self) -> impl ExactSizeIterator<Item = (&str, &Arc<Upstream>)> {
        self.all.iter().map(|(prefix, upstream)| (prefix.as_str(), upstream))
    }

    pub(super) fn named(&self, name: &str) -> Option<&Arc<Upstream>> {
        self.all().map(|(_, upstream)| upstream).find(|upstream| *upstream.name == *name)
    }

    pub(super) fn sole(&self) -> Option<&Arc<Upstream>> {
        if let [(_, upstream)] = &self.all[..] { Some(upstream) } else { None }
    }

    /// The server that a tool or a prompt belongs to, and the name as that server knows it.
    pub(super) fn by_prefix<'a>(&self, name: &'a str) -> Option<(&Arc<Upstream>, &'a str)> {
        if self.by_prefix.is_empty() {
            return Some((self.sole()?, name));
        }
        let (prefix, name) = name.split_once(SEPARATOR)?;
        Some((&self.all[*self.by_prefix.get(prefix)?].1, name))
    }

    fn new(upstreams: Vec<Arc<Upstream>>, always_prefixes: bool) -> Self {
        let is_alone = upstreams.len() == 1;
        upstreams.iter().for_each(|it| it.hints.is_alone.store(is_alone, Relaxed));
        let names = Vec::from_iter(upstreams.iter().map(|upstream| &*upstream.name));
        let by_prefix =
            if is_alone && !always_prefixes { HashMap::new() } else { prefixes(&names) };
        let mut all = Vec::from_iter(upstreams.into_iter().map(|it| (String::new(), it)));
        for (prefix, index) in &by_prefix {
            all[*index].0 = format!("{prefix}{SEPARATOR}");
        }
        Self { all, by_prefix }
    }
}
