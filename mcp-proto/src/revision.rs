//! The protocol's revisions, and what each one has.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

const NAMES: [&str; 5] = ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25", "2026-07-28"];

/// A revision of the protocol. Later ones compare greater.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Revision(u8);

impl Revision {
    /// The first revision.
    pub const V2024_11_05: Self = Self(0);
    /// Adds audio, tool annotations and batches.
    pub const V2025_03_26: Self = Self(1);
    /// Adds elicitation and structured output.
    pub const V2025_06_18: Self = Self(2);
    /// Adds tasks, URL elicitation and tools in sampling.
    pub const V2025_11_25: Self = Self(3);
    /// The stateless revision: no handshake, and questions asked in rounds.
    pub const V2026_07_28: Self = Self(4);

    /// The revision's date, as it is written on the wire.
    pub fn as_str(self) -> &'static str {
        NAMES[usize::from(self.0)]
    }

    /// Whether requests stand alone, with no `initialize` handshake.
    pub fn is_modern(self) -> bool {
        Revisions::MODERN.contains(self)
    }

    pub(crate) fn has(self, feature: Feature) -> bool {
        feature.revisions().contains(self)
    }
}

impl FromStr for Revision {
    type Err = UnknownRevision;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        let known = Revisions::ALL.iter().find(|revision| revision.as_str() == name);
        known.ok_or_else(|| UnknownRevision(name.to_owned()))
    }
}

impl fmt::Display for Revision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

impl fmt::Debug for Revision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

impl Serialize for Revision {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.as_str())
    }
}

impl<'de> Deserialize<'de> for Revision {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(de::Error::custom)
    }
}

/// The text is not the name of a [`Revision`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is not a protocol revision; use one of {all}", all = Revisions::ALL)]
pub struct UnknownRevision(String);

/// A set of revisions.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Revisions(u16);

impl Revisions {
    /// Every revision that this library speaks.
    pub const ALL: Self = Self((1 << NAMES.len()) - 1);
    /// The revisions that open with `initialize`.
    pub const LEGACY: Self = Self(Self::ALL.0 & !Self::MODERN.0);
    /// The stateless revisions.
    pub const MODERN: Self = Self::since(Revision::V2026_07_28);

    /// Whether `revision` is in the set.
    pub fn contains(self, revision: Revision) -> bool {
        self.0 & Self::only(revision).0 != 0
    }

    /// The revisions, newest first.
    pub fn iter(self) -> impl DoubleEndedIterator<Item = Revision> {
        (0..NAMES.len() as u8).rev().map(Revision).filter(move |revision| self.contains(*revision))
    }

    pub(crate) const fn only(revision: Revision) -> Self {
        Self(1 << revision.0)
    }

    /// `revision`, and all later ones.
    pub const fn since(revision: Revision) -> Self {
        Self(Self::ALL.0 & (u16::MAX << revision.0))
    }

    pub(crate) const fn and(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }

    pub(crate) fn overlaps(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }

    pub(crate) fn newest(self) -> Option<Revision> {
        self.iter().next()
    }

    pub(crate) fn names(self) -> Vec<&'static str> {
        self.iter().map(Revision::as_str).collect()
    }
}

impl From<Revision> for Revisions {
    fn from(revision: Revision) -> Self {
        Self::only(revision)
    }
}

impl FromIterator<Revision> for Revisions {
    fn from_iter<I: IntoIterator<Item = Revision>>(revisions: I) -> Self {
        Self(revisions.into_iter().fold(0, |set, revision| set | Self::only(revision).0))
    }
}

impl fmt::Display for Revisions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.names().join(", "))
    }
}

impl fmt::Debug for Revisions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.iter()).finish()
    }
}

/// Something that only some revisions have, other than a method or a capability.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Feature {
    Audio,
    ProgressMessage,
    ToolAnnotations,
    Batches,
    Titles,
    ItemMeta,
    LastModified,
    ResourceLinks,
    StructuredOutput,
    CompletionContext,
    /// Ending an HTTP session with DELETE. 2025-03-26 recommends it too, but it brings down a whole
    /// server of the Python SDK 1.9, which speaks nothing newer.
    SessionDeletion,
    Icons,
    ImplementationDetails,
    /// `mode`, multi-select, `oneOf` titles, and defaults on every kind of field.
    RichForms,
    SamplingBlockLists,
    /// An event with an id and no data, after which a server may close a stream for its client to resume.
    PrimingEvents,
    ToolExecution,
    /// `elicitationId`, its completion notice, and error -32042.
    ElicitationIds,
    /// Structured output that is not an object, and `true` as a property's schema.
    AnySchema,
    /// The empty string as a list's cursor.
    EmptyCursors,
    /// Headers that repeat a request's method, its target and some of its arguments.
    MirroredHeaders,
    /// Ids on events, by which a stream that broke can be resumed.
    Resumption,
    /// Error -32002. Without it a resource that is not found is -32602.
    ResourceNotFoundCode,
    /// An error that names the capability which the caller lacks.
    MissingCapabilityCode,
}

impl Feature {
    const fn revisions(self) -> Revisions {
        use Feature::*;
        match self {
            Audio | ProgressMessage | ToolAnnotations => Revisions::since(Revision::V2025_03_26),
            Batches => Revisions::only(Revision::V2025_03_26),
            Titles | ItemMeta | LastModified | ResourceLinks | StructuredOutput
            | CompletionContext | SessionDeletion => Revisions::since(Revision::V2025_06_18),
            Icons | ImplementationDetails | RichForms | SamplingBlockLists => {
                Revisions::since(Revision::V2025_11_25)
            }
            PrimingEvents | ToolExecution | ElicitationIds => {
                Revisions::only(Revision::V2025_11_25)
            }
            AnySchema | EmptyCursors | MirroredHeaders | MissingCapabilityCode => Revisions::MODERN,
            Resumption | ResourceNotFoundCode => Revisions::LEGACY,
        }
    }
}
