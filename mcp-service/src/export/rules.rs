use super::name::Alphabet;

/// What a provider accepts in a function definition.
#[derive(Clone, Copy)]
pub(super) struct Rules {
    pub(super) names: Alphabet,
    /// For the names of top-level properties.
    pub(super) arguments: Option<Alphabet>,
    pub(super) max_description: usize,
    pub(super) max_functions: Option<usize>,
    /// No references, `allOf` or lists of types, and only some keywords.
    pub(super) subset: bool,
}
