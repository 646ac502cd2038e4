//! Runs a property, and checks that its generator reached the cases that it was written for.

use std::{cell::RefCell, collections::BTreeSet};

use proptest::{
    prelude::*,
    test_runner::{RngSeed, TestRunner},
};

const DEFAULT_CASES: u32 = 256;

/// Runs `test` on `cases` values, scaled by `PROPTEST_CASES` / 256, and returns what they reached.
#[track_caller]
pub(crate) fn check<S: Strategy>(
    cases: u32,
    strategy: S,
    test: impl Fn(S::Value, &Reached),
) -> Reached {
    let mut config = ProptestConfig { failure_persistence: None, ..ProptestConfig::default() };
    if config.rng_seed == RngSeed::Random {
        config.rng_seed = RngSeed::Fixed(0);
    }
    let reached = Reached { labels: RefCell::default(), cut_short: config.cases < DEFAULT_CASES };
    config.cases = config.cases.saturating_mul(cases).div_ceil(DEFAULT_CASES);
    let outcome = TestRunner::new(config).run(&strategy, |value| {
        test(value, &reached);
        Ok(())
    });
    if let Err(failure) = outcome {
        panic!("{failure}");
    }
    reached
}

/// The kinds of case that a property has met.
#[must_use = "a property that never meets its interesting cases proves nothing"]
pub(crate) struct Reached {
    labels: RefCell<BTreeSet<String>>,
    cut_short: bool,
}

impl Reached {
    pub(crate) fn note(&self, label: impl Into<String>) {
        self.labels.borrow_mut().insert(label.into());
    }

    pub(crate) fn note_if(&self, condition: bool, label: &str) {
        if condition {
            self.note(label);
        }
    }

    #[track_caller]
    pub(crate) fn expect(&self, wanted: impl IntoIterator<Item: Into<String>>) {
        let labels = self.labels.borrow();
        let missed = wanted.into_iter().map(Into::into).filter(|label| !labels.contains(label));
        let missed = missed.collect::<Vec<String>>();
        assert!(self.cut_short || missed.is_empty(), "no case reached {missed:?}");
    }
}
