//! What two readings of a file have in common.

use super::{
    HostConfig,
    entry::{Entry, Transport},
    place::absolute,
};

impl HostConfig {
    pub(in crate::host) fn is_same_file(&self, other: &Self) -> bool {
        let [ours, theirs] = [self, other].map(|it| it.place.file.as_deref().map(absolute));
        ours == theirs
    }

    /// Whether both have the server `name`, and would reach and restrict it in the same way.
    pub(crate) fn agrees_on(&self, name: &str, other: &Self) -> bool {
        let [ours, theirs] = [self, other].map(|config| config.entry(name));
        if ours.is_none() || ours != theirs {
            return false;
        }
        let Some(Ok(Some(Entry { transport, .. }))) = ours else { return true };
        let has_same_settings = match transport {
            Transport::Child(_) => true,
            #[cfg(feature = "http")]
            Transport::Http(_) => self.has_same_web_settings(other),
        };
        has_same_settings && self.variables == other.variables
    }

    /// Authorizers cannot be compared, and a new one may be another person's.
    #[cfg(feature = "http")]
    fn has_same_web_settings(&self, other: &Self) -> bool {
        let [ours, theirs] = [self, other].map(|config| {
            let authorizer = config.authorizer.as_ref().map(|it| std::sync::Arc::as_ptr(it).addr());
            (&config.headers, &config.roots, authorizer)
        });
        ours == theirs
    }
}
