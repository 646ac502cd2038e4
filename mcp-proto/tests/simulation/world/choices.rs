/// The bytes that one decision of the world is made from.
///
/// Bytes that run out count as zeros, and zero is always the plainest option, so that a shorter or
/// smaller input is a simpler run.
pub(super) struct Choices<'a>(pub(super) &'a [u8]);

impl Choices<'_> {
    pub(super) fn below(&mut self, bound: usize) -> usize {
        self.0.split_off_first().map_or(0, |byte| usize::from(*byte) % bound)
    }

    pub(super) fn one_in(&mut self, odds: usize) -> bool {
        self.below(odds) == odds - 1
    }

    pub(super) fn of<T: Copy, const N: usize>(&mut self, options: [T; N]) -> T {
        options[self.below(N)]
    }

    pub(super) fn among<T>(&mut self, options: impl IntoIterator<Item = T>) -> Option<T> {
        let options = options.into_iter().collect::<Vec<_>>();
        let at = self.below(options.len().max(1));
        options.into_iter().nth(at)
    }
}
