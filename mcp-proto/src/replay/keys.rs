use std::fmt;

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use chacha20poly1305::{
    KeyInit, XChaCha20Poly1305,
    aead::{Aead, Payload},
};

use crate::Entropy;

/// Names the format.
const PREFIX: &str = "r1.";
const NONCE_LEN: usize = 24;

/// The keys that encrypt the `requestState` of calls that are replayed. Needs the `replay` feature.
///
/// Every replica needs the same ones, and each must be 32 random bytes. To rotate, first have all
/// replicas [accept](Self::also_accept) the new key, then make it the current one, and drop the old
/// once [`Limits::question_timeout`](crate::Limits) has passed.
#[derive(Clone)]
#[must_use]
pub struct ReplayKeys {
    current: XChaCha20Poly1305,
    others: Vec<XChaCha20Poly1305>,
}

impl ReplayKeys {
    /// Encrypts and decrypts with `current`.
    pub fn new(current: [u8; 32]) -> Self {
        Self { current: XChaCha20Poly1305::new(&current.into()), others: Vec::new() }
    }

    /// Also decrypts with this key.
    pub fn also_accept(mut self, key: [u8; 32]) -> Self {
        self.others.push(XChaCha20Poly1305::new(&key.into()));
        self
    }

    /// It opens only with the same `context`.
    pub(crate) fn seal(&self, msg: &[u8], context: &[u8], entropy: &Entropy) -> Option<String> {
        let mut nonce = [0; NONCE_LEN];
        entropy.fill(&mut nonce);
        let sealed = self.current.encrypt(&nonce.into(), Payload { msg, aad: context }).ok()?;
        Some(format!("{PREFIX}{}", BASE64_URL_SAFE_NO_PAD.encode([&nonce[..], &sealed].concat())))
    }

    pub(crate) fn open(&self, state: &str, context: &[u8]) -> Option<Vec<u8>> {
        let bytes = BASE64_URL_SAFE_NO_PAD.decode(state.strip_prefix(PREFIX)?).ok()?;
        let (nonce, msg) = bytes.split_first_chunk::<NONCE_LEN>()?;
        let mut keys = [&self.current].into_iter().chain(&self.others);
        keys.find_map(|key| key.decrypt(nonce.into(), Payload { msg, aad: context }).ok())
    }
}

/// Tells it from the state of a parked call.
pub(crate) fn is_sealed(state: &str) -> bool {
    state.starts_with(PREFIX)
}

impl fmt::Debug for ReplayKeys {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ReplayKeys").finish_non_exhaustive()
    }
}
