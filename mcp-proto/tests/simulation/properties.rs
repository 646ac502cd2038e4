//! Runs the world on lists of steps, which shrink to the few that matter.
//!
//! Every run checks every invariant. Each property spends its steps where its own are at risk.

use std::panic::{AssertUnwindSafe, catch_unwind};

use proptest::{collection::vec, prelude::*, sample::select, test_runner::RngSeed};

use crate::world::{self, ACTIONS, Action, Action::*, Report, SETUP, STEP};

const QUICK_CASES: u32 = 32;

type Step = (Action, [u8; STEP - 1]);

proptest! {
    #![proptest_config(config())]

    /// Each call ends once and nothing follows its end, answers reach the call that asked, and
    /// every table is empty afterwards.
    #[test]
    fn calls_are_correlated(
        setup in any::<[u8; SETUP]>(),
        steps in steps(&[
            DeliverAll, Deliver, Deliver, CallTool, CallTool, RunHandler, RunHandler, Answer,
            RunStore, Subscribe, Stall, Wait, GiveUp, Cut,
        ]),
    ) {
        check(setup, &steps)?;
    }

    /// Tasks make only legal moves and end once, no question is lost or asked twice, and nobody
    /// sees another's task.
    #[test]
    fn tasks_follow_the_model(
        setup in any::<[u8; SETUP]>(),
        steps in steps(&[
            DeliverAll, Deliver, Deliver, CallTool, CallAboutTask, CallAboutTask, RunHandler,
            RunHandler, Answer, RunStore, RunStore, Wait, GiveUp, FailStore, Crash,
        ]),
    ) {
        check(setup, &steps)?;
    }
}

fn steps(actions: &'static [Action]) -> impl Strategy<Value = Vec<Step>> {
    vec((select(actions), any::<[u8; STEP - 1]>()), 0..128)
}

fn check(setup: [u8; SETUP], steps: &[Step]) -> Result<(), TestCaseError> {
    let mut bytes = setup.to_vec();
    for (action, details) in steps {
        bytes.push(ACTIONS.iter().position(|other| other == action).unwrap() as u8);
        bytes.extend(details);
    }
    let mut report = Report::default();
    catch_unwind(AssertUnwindSafe(|| world::run(&bytes, &mut report)))
        .map_err(|_| TestCaseError::fail(report.trace))
}

fn config() -> ProptestConfig {
    ProptestConfig {
        cases: crate::variable("PROPTEST_CASES").map_or(QUICK_CASES, |cases| cases as u32),
        rng_seed: RngSeed::Fixed(crate::variable("PROPTEST_RNG_SEED").unwrap_or(0)),
        failure_persistence: None,
        max_shrink_iters: 20_000,
        ..ProptestConfig::default()
    }
}
