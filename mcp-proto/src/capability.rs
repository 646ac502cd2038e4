//! What a peer declares that it can do.

use std::{fmt, sync::LazyLock};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{JsonObject, Revision, Revisions, json::lenient::respelled};

/// The capabilities of a client or a server. Members that this library does not know are kept.
///
/// ```
/// use mcp_proto::{Capabilities, Capability};
///
/// let capabilities = Capabilities::new().with(Capability::SamplingTools);
/// assert!(capabilities.has(Capability::Sampling));
/// assert!(!capabilities.has(Capability::Roots));
/// ```
#[derive(Clone, Default, PartialEq)]
pub struct Capabilities {
    object: JsonObject,
    /// One bit for each [`Capability`] that `object` declares.
    known: u32,
}

impl Capabilities {
    /// No capabilities.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds `capability`, and those that it lies under.
    #[must_use]
    pub fn with(self, capability: Capability) -> Self {
        let path = capability.row().path;
        match path.last() {
            Some(&"listChanged" | &"subscribe") => self.set(path, true.into()),
            _ if self.lookup(path).is_some_and(Value::is_object) => self,
            _ => self.set(path, JsonObject::new().into()),
        }
    }

    /// Adds an extension with its settings.
    #[must_use]
    pub fn with_extension(self, name: &str, settings: JsonObject) -> Self {
        self.set(&["extensions", name], settings.into())
    }

    /// Adds a non-standard capability with its settings.
    #[must_use]
    pub fn with_experimental(self, name: &str, settings: JsonObject) -> Self {
        self.set(&["experimental", name], settings.into())
    }

    /// Whether `capability` is declared.
    pub fn has(&self, capability: Capability) -> bool {
        self.known & (1 << capability as u32) != 0
    }

    /// The settings of an extension, if it is declared.
    pub fn extension(&self, name: &str) -> Option<&JsonObject> {
        static NONE: LazyLock<JsonObject> = LazyLock::new(JsonObject::new);
        match self.lookup(&["extensions", name])? {
            Value::Object(settings) => Some(settings),
            // PHP writes an empty object as a list.
            Value::Array(_) | Value::Bool(true) => Some(&NONE),
            _ => None,
        }
    }

    /// The name and the settings of each extension that is declared.
    pub fn extensions(&self) -> impl Iterator<Item = (&str, &JsonObject)> {
        let all = self.object.get("extensions").and_then(Value::as_object);
        let names = all.into_iter().flat_map(JsonObject::keys);
        names.filter_map(|name| Some((name.as_str(), self.extension(name)?)))
    }

    /// The settings of a non-standard capability, if it is declared.
    pub fn experimental(&self, name: &str) -> Option<&JsonObject> {
        self.lookup(&["experimental", name])?.as_object()
    }

    /// The capabilities as they are written on the wire.
    pub fn as_object(&self) -> &JsonObject {
        &self.object
    }

    /// The first extension whose name is not like `com.example/feature`, as each must be.
    pub(crate) fn misnamed_extension(&self) -> Option<&str> {
        const LABEL: &str = "[[:alpha:]]([[:alnum:]-]*[[:alnum:]])?";
        let names = self.object.get("extensions")?.as_object()?.keys();
        let valid = format!(r"^{LABEL}(\.{LABEL})*/([[:alnum:]]([[:alnum:]._-]*[[:alnum:]])?)?$");
        let valid = regex_lite::Regex::new(&valid).ok()?;
        names.map(String::as_str).find(|name| !valid.is_match(name))
    }

    /// Leaves out what `revision` lacks.
    pub(crate) fn fitted(&self, revision: Revision) -> Self {
        let lacking = TABLE.iter().filter(|row| !row.revisions.contains(revision));
        let mut fitted = lacking.fold(self.clone(), |fitted, row| fitted.without(row.capability));
        // An emptied `elicitation` would mean forms.
        if !self.has(Capability::ElicitationForm) && !fitted.has(Capability::ElicitationUrl) {
            fitted = fitted.without(Capability::Elicitation);
        }
        fitted
    }

    /// Leaves out the other extensions, and the whole member if none is left.
    pub(crate) fn keep_extensions(mut self, keep: impl Fn(&str) -> bool) -> Self {
        if let Some(Value::Object(extensions)) = self.object.get_mut("extensions") {
            extensions.retain(|name, _| keep(name));
            if extensions.is_empty() {
                self.object.shift_remove("extensions");
            }
        }
        self.object.into()
    }

    pub(crate) fn without(mut self, capability: Capability) -> Self {
        if let Some((name, parents)) = capability.row().path.split_last()
            && let Some(parent) = (parents.iter())
                .try_fold(&mut self.object, |object, name| object.get_mut(*name)?.as_object_mut())
        {
            parent.shift_remove(*name);
        }
        self.object.into()
    }

    fn set(self, path: &[&str], value: Value) -> Self {
        let mut root = Value::Object(self.object);
        let slot = path.iter().fold(&mut root, |parent, name| {
            if !parent.is_object() {
                *parent = JsonObject::new().into();
            }
            &mut parent[name]
        });
        *slot = value;
        root.as_object_mut().map(std::mem::take).unwrap_or_default().into()
    }

    fn lookup(&self, path: &[&str]) -> Option<&Value> {
        let (first, rest) = path.split_first()?;
        rest.iter().try_fold(self.object.get(*first)?, |value, name| value.get(name))
    }
}

impl From<JsonObject> for Capabilities {
    fn from(object: JsonObject) -> Self {
        let mut this = Self { object, known: 0 };
        for row in TABLE {
            // PHP writes an empty object as a list.
            if let Some(Value::Object(_) | Value::Array(_) | Value::Bool(true)) =
                this.lookup(row.path)
            {
                this.known |= 1 << row.capability as u32;
            }
        }
        if this.has(Capability::Elicitation) && !this.has(Capability::ElicitationUrl) {
            this.known |= 1 << Capability::ElicitationForm as u32;
        }
        this
    }
}

impl FromIterator<Capability> for Capabilities {
    fn from_iter<I: IntoIterator<Item = Capability>>(capabilities: I) -> Self {
        capabilities.into_iter().fold(Self::new(), Self::with)
    }
}

impl Serialize for Capabilities {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.object.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Capabilities {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        respelled::<D, JsonObject>(deserializer).map(Self::from)
    }
}

impl fmt::Debug for Capabilities {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        crate::Json::encode(self).fmt(f)
    }
}

struct Row {
    capability: Capability,
    path: &'static [&'static str],
    revisions: Revisions,
}

macro_rules! capabilities {
    ($($(#[$doc:meta])* $name:ident = $path:expr, $revisions:expr;)*) => {
        /// One capability that the specification defines. It displays as its path on the wire.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum Capability {
            $($(#[$doc])* $name,)*
        }

        const TABLE: &[Row] =
            &[$(Row { capability: Capability::$name, path: &$path, revisions: $revisions },)*];
    };
}

const ALL: Revisions = Revisions::ALL;
const SINCE_2025_11: Revisions = Revisions::since(Revision::V2025_11_25);
const ONLY_2025_11: Revisions = Revisions::only(Revision::V2025_11_25);

capabilities! {
    /// The server has tools.
    Tools = ["tools"], ALL;
    /// The server says when its tools change.
    ToolsListChanged = ["tools", "listChanged"], ALL;
    /// The server has prompts.
    Prompts = ["prompts"], ALL;
    /// The server says when its prompts change.
    PromptsListChanged = ["prompts", "listChanged"], ALL;
    /// The server has resources.
    Resources = ["resources"], ALL;
    /// The server says when its list of resources changes.
    ResourcesListChanged = ["resources", "listChanged"], ALL;
    /// The server says when a resource changes.
    ResourcesSubscribe = ["resources", "subscribe"], ALL;
    /// The server completes arguments.
    Completions = ["completions"], Revisions::since(Revision::V2025_03_26);
    /// The server sends log messages.
    Logging = ["logging"], ALL;
    /// The client lists its roots.
    Roots = ["roots"], ALL;
    /// The client says when its roots change.
    RootsListChanged = ["roots", "listChanged"], Revisions::LEGACY;
    /// The client samples a model.
    Sampling = ["sampling"], ALL;
    /// The client's model can use tools.
    SamplingTools = ["sampling", "tools"], SINCE_2025_11;
    /// The client honours `includeContext`.
    SamplingContext = ["sampling", "context"], SINCE_2025_11;
    /// The client asks a person, in at least one mode.
    Elicitation = ["elicitation"], Revisions::since(Revision::V2025_06_18);
    /// The client shows forms. An `elicitation` that names no mode means this one.
    ElicitationForm = ["elicitation", "form"], SINCE_2025_11;
    /// The client sends the person to URLs.
    ElicitationUrl = ["elicitation", "url"], SINCE_2025_11;
    /// The peer runs tasks of some kind.
    Tasks = ["tasks"], ONLY_2025_11;
    /// The peer lists its tasks.
    TasksList = ["tasks", "list"], ONLY_2025_11;
    /// The peer cancels its tasks.
    TasksCancel = ["tasks", "cancel"], ONLY_2025_11;
    /// The server runs tool calls as tasks.
    TasksTools = ["tasks", "requests", "tools", "call"], ONLY_2025_11;
    /// The client runs sampling as a task.
    TasksSampling = ["tasks", "requests", "sampling", "createMessage"], ONLY_2025_11;
    /// The client runs elicitation as a task.
    TasksElicitation = ["tasks", "requests", "elicitation", "create"], ONLY_2025_11;
    /// The peer has the tasks extension.
    TasksExtension = ["extensions", "io.modelcontextprotocol/tasks"], Revisions::MODERN;
}

impl Capability {
    pub(crate) fn exists_in(self, revision: Revision) -> bool {
        self.row().revisions.contains(revision)
    }

    fn row(self) -> &'static Row {
        &TABLE[self as usize]
    }
}

impl fmt::Display for Capability {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.row().path.join("."))
    }
}
