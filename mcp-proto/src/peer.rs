use crate::{CallError, Capabilities, Capability, Revision, types::Implementation};

/// What the other side has said about itself.
///
/// On a server this belongs to a call, not to the session: a modern client says it each time.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Peer {
    /// The revision in use.
    pub revision: Revision,
    /// What it can do in that revision.
    pub capabilities: Capabilities,
    /// Its name and version, unless it withholds them.
    pub info: Option<Implementation>,
    /// A server's advice to the model.
    pub instructions: Option<String>,
}

impl Peer {
    /// A peer that declared `capabilities`.
    pub fn new(
        revision: Revision,
        capabilities: &Capabilities,
        info: Option<Implementation>,
    ) -> Self {
        let info = info.filter(|info| *info != Implementation::default());
        Self { revision, capabilities: capabilities.fitted(revision), info, instructions: None }
    }

    /// Fails unless the peer has declared `capability`.
    pub fn require(&self, capability: Capability) -> Result<(), CallError> {
        if !self.capabilities.has(capability) {
            return Err(CallError::MissingCapability(capability));
        }
        Ok(())
    }
}
