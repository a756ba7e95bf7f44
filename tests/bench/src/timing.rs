//! Lets contestants take turns, and reports what each took.

use std::time::Instant;

/// A name, and a step that returns the seconds that count.
pub type Contestant<'a> = (&'a str, Box<dyn FnMut() -> f64 + 'a>);

/// The seconds that `work` takes.
pub fn time<T>(work: impl FnOnce() -> T) -> f64 {
    let began = Instant::now();
    std::hint::black_box(work());
    began.elapsed().as_secs_f64()
}

/// Each of `rounds` rounds gives each contestant `turn` seconds, or one step if that is longer. A
/// first round warms up, and is not counted. Prints a line for each, and returns the medians.
pub fn race<const N: usize>(
    title: &str,
    rounds: usize,
    turn: f64,
    mut contestants: [Contestant<'_>; N],
) -> [f64; N] {
    let mut samples = [(); N].map(|()| Vec::new());
    for round in 0..=rounds {
        for ((_, step), samples) in contestants.iter_mut().zip(&mut samples) {
            let began = Instant::now();
            samples.push(step());
            while began.elapsed().as_secs_f64() < turn {
                samples.push(step());
            }
            if round == 0 {
                samples.clear();
            }
        }
    }
    println!("\n{title}\n  {:38} {:>10} {:>10} {:>8}", "", "median", "p99", "samples");
    std::array::from_fn(|index| {
        let samples = &mut samples[index];
        samples.sort_by(f64::total_cmp);
        let [median, p99] = [50, 99].map(|percent| samples[samples.len() * percent / 100]);
        println!(
            "  {:38} {:>10} {:>10} {:>8}",
            contestants[index].0,
            shown(median),
            shown(p99),
            samples.len()
        );
        median
    })
}

/// Prints a ratio, and whether it is within what it must reach and what it aims for.
pub fn at_most(what: &str, ratio: f64, must: Option<f64>, aim: Option<f64>) {
    judge(what, ratio, "≤", must, aim);
}

pub fn at_least(what: &str, ratio: f64, must: Option<f64>, aim: Option<f64>) {
    judge(what, ratio, "≥", must, aim);
}

fn judge(what: &str, ratio: f64, sign: &str, must: Option<f64>, aim: Option<f64>) {
    let verdict = |(word, bound): (&str, Option<f64>)| {
        let is_met = if sign == "≤" { ratio <= bound? } else { ratio >= bound? };
        Some(format!("   {word} {sign} {}: {}", bound?, if is_met { "met" } else { "MISSED" }))
    };
    let verdicts: String = [("must", must), ("aim", aim)].into_iter().filter_map(verdict).collect();
    println!("  = {what:36} {ratio:>10.3}{verdicts}");
}

fn shown(seconds: f64) -> String {
    match seconds {
        ..1e-6 => format!("{:.0} ns", seconds * 1e9),
        ..1e-3 => format!("{:.1} µs", seconds * 1e6),
        ..1.0 => format!("{:.2} ms", seconds * 1e3),
        _ => format!("{seconds:.2} s"),
    }
}
