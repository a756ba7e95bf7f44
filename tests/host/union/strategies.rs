//! Batches of calls: together, one by one and in groups, with steering.

use serde_json::json;
use toolbay_host::api::ErrorKind;
use toolbay_host::{Call, Outcome, Strategy};
use toolbay_tests::{Stage, soon};

use super::{Heard, MODES};

/// Calls `a`, `b` and `c` of 50 ms each. Each waits for that many naps to have begun.
fn naps(company: [usize; 3], heard: &Heard) -> Vec<Call> {
    let nap = |(id, company)| heard.observe(Call::new("nap", json!({ "company": company })).id(id));
    ["a", "b", "c"].into_iter().zip(company).map(nap).collect()
}

fn texts(outcomes: &[Outcome]) -> Vec<String> {
    outcomes.iter().map(Outcome::text).collect()
}

/// `<` for each line that has `opening`, and `>` for each other.
fn shape(lines: &[String], opening: &str) -> String {
    lines.iter().map(|line| if line.contains(opening) { '<' } else { '>' }).collect()
}

#[tokio::test]
async fn three_calls_overlap_in_parallel_and_not_in_sequence() {
    for mode in MODES {
        for (strategy, company, expected) in [
            (Strategy::default(), [3, 3, 3], "<<<>>>"),
            (Strategy::Sequential, [1, 1, 1], "<><><>"),
            (Strategy::Batched(2), [2, 2, 3], "<<>><>"),
            (Strategy::Batched(0), [1, 1, 1], "<><><>"),
        ] {
            let (stage, heard) = (Stage::new(mode).await, Heard::default());
            let run = stage.run().await;

            let outcomes = soon(run.call_all(naps(company, &heard), strategy)).await;

            assert_eq!(texts(&outcomes), ["a", "b", "c"]);
            assert_eq!(shape(&heard.lines(), "start"), expected, "{strategy:?}, in the host");
            assert_eq!(shape(&stage.notes().await, "began"), expected, "{strategy:?}, inside");
        }
    }
}

#[tokio::test]
async fn outcomes_keep_the_order_of_the_calls_and_not_of_their_ends() {
    for mode in MODES {
        let stage = Stage::new(mode).await;
        let calls = vec![
            Call::new("hold", json!({ "name": "first" })),
            Call::new("absent", json!({})),
            Call::new("wipe", json!({ "target": "last" })),
        ];
        let run = stage.run().await;

        let (outcomes, ()) = tokio::join!(soon(run.call_all(calls, Strategy::Parallel)), async {
            stage.await_note("wiped last").await;
            stage.post("first go").await;
        });

        assert_eq!(texts(&outcomes), ["first went", "Tool absent not found", "last is gone"]);
    }
}

#[tokio::test]
async fn steering_is_asked_between_units_and_skips_the_rest() {
    for mode in MODES {
        for (strategy, ran, asked) in
            [(Strategy::Sequential, 1, 1), (Strategy::Batched(2), 2, 1), (Strategy::Parallel, 3, 0)]
        {
            let (stage, heard) = (Stage::new(mode).await, Heard::default());
            let (run, mut questions) = (stage.run().await, 0);
            let interrupt = || {
                questions += 1;
                async { true }
            };

            let outcomes = run.call_all_steered(naps([1; 3], &heard), strategy, interrupt).await;

            let kinds: Vec<_> = outcomes.iter().map(Outcome::error_kind).collect();
            let expected = [0, 1, 2].map(|index| (index >= ran).then_some(ErrorKind::Skipped));
            assert_eq!(kinds, expected, "{strategy:?}");
            assert_eq!(questions, asked, "{strategy:?}");
            assert_eq!(stage.notes().await.len(), 2 * ran, "a skipped call reached the plugin");
            assert_eq!(heard.lines().iter().filter(|l| l.ends_with("Skipped")).count(), 3 - ran);
        }
    }
}
