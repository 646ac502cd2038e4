//! The system's randomness. None is buffered: copies of a forked process or of a restored virtual
//! machine would then give out the same ids and nonces.

use mcp_proto::Entropy;

pub(crate) fn system_entropy() -> Entropy {
    Entropy::new(fill_randomly)
}

pub(crate) fn random_id() -> String {
    let mut bytes = [0; 16];
    fill_randomly(&mut bytes);
    format!("{:032x}", u128::from_le_bytes(bytes))
}

pub(crate) fn fill_randomly(bytes: &mut [u8]) {
    getrandom::fill(bytes).expect("the system has no source of randomness");
}
