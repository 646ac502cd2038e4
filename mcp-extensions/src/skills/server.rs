use std::{collections::BTreeMap, fmt, future::ready, path::Path, sync::Arc};

use mcp_proto_extensions::skills::{
    DIRECTORY_READ, Family, GetSkill, GetSkillResult, InvalidSkill, SKILLS, SPEC, ServedFile, Skill,
};
use mcp_service::{
    BuildError, Capability, JsonObject, Module, Resource, ServerBuilder, User,
    extension::{ExtensionItem, ServerExtension, Spec},
    types::ReadResourceResult,
    with_state,
};

use super::{
    access::{self, Access},
    directories::{self, Directories},
    folder,
};

type Rule = Arc<dyn Fn(&User, &Skill) -> bool + Send + Sync>;

/// The skills that a server offers. Each file is a resource, at `skill://` and its path.
///
/// The files are read once and kept in memory, so what is served always matches its digest.
///
/// A [filter](ServerBuilder::filter) sees each skill as an item of the kind [`SKILLS`], and each
/// file as a resource. If it hides a skill or its `SKILL.md`, all of the skill is hidden. Skills
/// that are inside one another share files, so whatever hides one of them hides them all. Any
/// other file that is hidden cannot be read, but its skill still names it.
#[must_use]
pub struct Skills {
    families: Vec<Family>,
    rules: Vec<Rule>,
}

impl Skills {
    /// Reads each folder in `path` that has a `SKILL.md`, at any depth. `path` may be one itself.
    ///
    /// Names that start with `.` or end with `~` are left out, as are `node_modules`, `__pycache__`
    /// and the like. A link is followed only to a file that is inside `path` and is not left out.
    /// Any other link, a special file or a skill that is not valid is an error, which names it.
    pub fn folder(path: impl AsRef<Path>) -> Result<Self, BuildError> {
        let path = path.as_ref();
        let families = folder::read(path).map_err(refusal)?;
        if families.is_empty() {
            tracing::warn!("there is no skill in {path:?}: a skill is a folder with a SKILL.md");
        }
        Ok(Self { families, rules: Vec::new() })
    }

    /// Takes the files from the program, as with `include_str!`. Each must be in a skill.
    ///
    /// ```
    /// use mcp_service_extensions::skills::Skills;
    ///
    /// let skills = Skills::files([
    ///     ("greet/SKILL.md", "---\nname: greet\ndescription: Greets a guest\n---\nSee words.txt."),
    ///     ("greet/words.txt", "Welcome"),
    /// ])?;
    /// # Ok::<(), mcp_service::BuildError>(())
    /// ```
    pub fn files(
        files: impl IntoIterator<Item = (impl Into<String>, impl Into<Vec<u8>>)>,
    ) -> Result<Self, BuildError> {
        let mut unread = BTreeMap::<String, Vec<u8>>::new();
        for (path, bytes) in files {
            let path = path.into();
            if unread.insert(path.clone(), bytes.into()).is_some() {
                return Err(refusal(InvalidSkill::new(path, "it is given twice")));
            }
        }
        let paths = unread.keys().cloned().collect();
        let families = Family::find_all(&paths, |path| Ok(unread.remove(path).unwrap_or_default()));
        let families = families.map_err(refusal)?;
        match unread.pop_first() {
            Some((path, _)) => Err(refusal(InvalidSkill::new(path, "its folder has no SKILL.md"))),
            None => Ok(Self { families, rules: Vec::new() }),
        }
    }

    /// Gives each skill only to the users for whom `rule` is true. For anyone else neither it nor
    /// its files exist. All rules must hold. A rule runs often, and must not block.
    pub fn only_for(
        mut self,
        rule: impl Fn(&User, &Skill) -> bool + Send + Sync + 'static,
    ) -> Self {
        self.rules.push(Arc::new(rule));
        self
    }

    /// The entries, nested ones included.
    pub fn iter(&self) -> impl Iterator<Item = &Skill> {
        self.families.iter().flat_map(|family| &family.skills)
    }
}

impl ServerExtension for Skills {
    fn spec(&self) -> &'static Spec {
        &SPEC
    }

    fn settings(&self) -> JsonObject {
        JsonObject::from_iter([(DIRECTORY_READ.into(), true.into())])
    }

    fn install(self, server: ServerBuilder) -> ServerBuilder {
        let access = Arc::new(Access::new(&self.families));
        let directories = Arc::new(Directories::new(&self.families, access.clone()));
        let all = Module::new("skills").filter(with_state(&access, access::filter));
        let modules = self.families.into_iter().map(|family| module(family, &self.rules));
        server
            // The extension needs it even where there is no file.
            .capability(Capability::Resources)
            .merge(modules.fold(all, Module::merge))
            .method(with_state(&directories, directories::read))
    }
}

impl fmt::Debug for Skills {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.iter().map(Skill::uri)).finish()
    }
}

fn module(Family { skills, files, .. }: Family, rules: &[Rule]) -> Module {
    let module = skills.iter().map(item).fold(Module::new("family"), Module::item);
    let module = files.into_iter().map(resource).fold(module, Module::resource);
    let rules = rules.to_vec();
    module.only_for(move |user| rules.iter().all(|rule| skills.iter().all(|it| rule(user, it))))
}

fn item(skill: &Skill) -> ExtensionItem {
    let result = GetSkillResult::new(skill.json().clone());
    ExtensionItem::new(&SKILLS, skill).method(move |_, _: GetSkill| ready(Ok(result.clone())))
}

fn resource(file: ServedFile) -> Resource {
    let definition = file.resource().clone();
    let read = move |_, ()| ready(Ok(ReadResourceResult::new([file.contents()])));
    Resource::new(definition.uri.clone(), definition.name.clone(), read).define(|_| definition)
}

fn refusal(error: InvalidSkill) -> BuildError {
    BuildError::new(format!("cannot serve the skills: {error}"))
}
