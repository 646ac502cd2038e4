use serde::{Deserialize, Deserializer, Serialize, de::IntoDeserializer};
use serde_json::Value;

use super::{EmptyResult, lenient::respelled};
use crate::RequestId;

methods! {
    SetLevel = "logging/setLevel" -> EmptyResult;
    ListRoots = "roots/list" -> ListRootsResult;
}
notifications! {
    Cancelled = "notifications/cancelled";
    Progress = "notifications/progress";
    LogMessage = "notifications/message";
    RootsChanged = "notifications/roots/list_changed";
}

wire! {
    /// `notifications/cancelled`: gives up on a request.
    pub struct Cancelled: meta {
        /// Which one.
        request_id: RequestId,
    } decorative {
        /// Why.
        reason: String,
    }

    /// `notifications/progress`: how far a call has come.
    pub struct Progress: meta {
        /// The work done. It rises with each report.
        #[serde(deserialize_with = "respelled")]
        progress: f64,
    } decorative {
        /// The work in all.
        total: f64,
        /// What is going on, for a person.
        message: String,
        /// The caller's token. A session fills it in.
        progress_token: RequestId,
    }

    /// `logging/setLevel`: chooses the log messages to get.
    ///
    /// With a modern server the session keeps the level, and sends it with each request.
    pub struct SetLevel: meta {
        /// The least severe level wanted.
        level: LogLevel,
    }

    /// `notifications/message`: a line of the server's log.
    pub struct LogMessage: meta {
        /// How severe it is.
        #[serde(deserialize_with = "loggers_level")]
        level: LogLevel,
        /// A string, or any other JSON.
        #[serde(default)]
        data: Value,
    } decorative {
        /// Which part of the server wrote it.
        logger: String,
    }

    /// `roots/list`: asks where the server may work.
    #[derive(Default)]
    pub struct ListRoots: meta {}

    /// The result of [`ListRoots`].
    pub struct ListRootsResult: meta {
        /// The roots.
        #[serde(default, deserialize_with = "respelled")]
        roots: Vec<Root>,
    }

    /// A directory or a file that a server may work in.
    pub struct Root: meta {
        /// A `file://` URI.
        uri: String,
    } decorative {
        /// A name for people.
        name: String,
    }

    /// `notifications/roots/list_changed`.
    #[derive(Default)]
    pub struct RootsChanged: meta {}
}

impl<T: Into<f64>> From<T> for Progress {
    fn from(progress: T) -> Self {
        Self::new(progress)
    }
}

/// The severities of RFC 5424, the least severe first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum LogLevel {
    /// Detail for debugging.
    Debug,
    /// Ordinary events.
    Info,
    /// Ordinary but significant events.
    Notice,
    /// Something may be wrong.
    Warning,
    /// An operation failed.
    Error,
    /// A component failed.
    Critical,
    /// Someone must act now.
    Alert,
    /// The system is unusable.
    Emergency,
}

/// Servers pass on the names that their own loggers use.
fn loggers_level<'de, D: Deserializer<'de>>(level: D) -> Result<LogLevel, D::Error> {
    let name = String::deserialize(level)?;
    let level = |name: &str| LogLevel::deserialize(name.into_deserializer());
    match &*name.to_ascii_lowercase() {
        "trace" => Ok(LogLevel::Debug),
        "warn" => Ok(LogLevel::Warning),
        "fatal" => Ok(LogLevel::Critical),
        lower => level(lower).or_else(|_| level(&name)),
    }
}
