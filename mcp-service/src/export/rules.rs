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

/// What a model accepts in a result.
#[derive(Clone, Debug)]
pub(super) struct Intake {
    pub(super) media: Vec<&'static str>,
    pub(super) media_in_errors: bool,
    /// Of an image, in pixels.
    pub(super) max_side: u32,
    /// In characters.
    pub(super) max_text: usize,
}
