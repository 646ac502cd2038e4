use std::{
    fmt,
    net::{IpAddr, Ipv6Addr},
};

use crate::{Principal, User, rpc::Printable};

/// Whom a charge is for.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Caller {
    /// Someone whom the transport has verified.
    Principal(Principal),
    /// Everyone else at one [address](Self::address).
    Address(IpAddr),
    /// Everyone of whom nothing is known, such as the client on stdio.
    #[default]
    Anonymous,
}

impl Caller {
    /// The caller at `address`. One IPv6 host may use any address of its /64, so those are one caller.
    pub fn address(address: IpAddr) -> Self {
        Self::Address(match address.to_canonical() {
            IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
            address => address,
        })
    }
}

/// For a user whose address is not known.
impl From<&User> for Caller {
    fn from(user: &User) -> Self {
        user.principal().cloned().map_or(Self::Anonymous, Self::Principal)
    }
}

/// Safe to print.
impl fmt::Display for Caller {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Principal(principal) => Printable(principal.as_str()).fmt(f),
            Self::Address(address) => address.fmt(f),
            Self::Anonymous => f.write_str("anonymous"),
        }
    }
}
