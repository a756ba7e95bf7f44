//! The checks of what a started plugin declares.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::RwLock;
use serde_json::Value;
use toolbay_plugin_api::{ErrorKind, ToolSpec};

use super::Check;
use super::Verdict::{self, Crashed, Failed, Warning};
use crate::plugins::generation::{Generation, Permit};
use crate::run::{PatternRoom, check_name, check_schemas};
use crate::settings::Access;
use crate::text::cut;
use crate::{Call, Offer, Run, ToolSet, Toolbox, check_display_script};

/// Clients put the server's name before a tool's, and providers take 64 characters in all.
const LONGEST_SAFE_NAME: usize = 45;
/// A passive tool or a subscription has no timeout of its own.
const LONGEST_WAIT: Duration = Duration::from_secs(10);

type Finding = Option<(Verdict, String)>;

pub(super) fn manifest(generation: &Generation) -> Check {
    let (tools, dropped) = generation.declared();
    let mut findings: Vec<_> = dropped.iter().map(|why| (Failed, why.clone())).collect();
    let count = tools.count();
    findings.extend((count == 0).then(|| (Warning, "it declares no tool".into())));
    Check::summing_up("manifest", findings, counted(count, "tool"))
}

/// Fails if a host would drop every one of its tools.
pub(super) fn any_usable(generation: &Arc<Generation>, access: Access) -> Check {
    let (offers, faults) = generation.offers(&Arc::new(Permit(RwLock::new(access))));
    let verdict = if offers.is_empty() && !faults.is_empty() { Failed } else { Verdict::Passed };
    Check::of("manifest", verdict, faults)
}

pub(super) async fn check(generation: &Arc<Generation>, access: Access) -> [Check; 4] {
    let (offers, _) =
        generation.offers(&Arc::new(Permit(RwLock::new(Access { enabled: true, ..access }))));
    let offers: ToolSet = offers.into_iter().map(|(_, offer)| offer).collect();
    let run = Toolbox::new().source(offers).begin().await;
    let tools: Vec<_> = generation.declared().0.collect();
    let each = |judge: &dyn Fn(&ToolSpec) -> Finding| {
        tools.iter().filter_map(|tool| about(tool, judge(tool))).collect::<Vec<_>>()
    };
    let room = &PatternRoom::shared_by(tools.iter().copied());
    let scripts = tools.iter().filter(|tool| tool.display_script.is_some()).count();
    let checks = [
        Check::summing_up("names", each(&name), "every client takes them".into()),
        Check::summing_up(
            "schemas",
            each(&|tool| schemas(tool, run.tool(&tool.name), room)),
            "providers accept them".into(),
        ),
        Check::summing_up("display", each(&display), counted(scripts, "script")),
    ];

    let (mut findings, mut calls) = (Vec::new(), 0);
    for offer in run.tools() {
        for args in &offer.spec().examples {
            findings.extend(about(offer.spec(), example(&run, offer, args).await));
            calls += 1;
        }
    }
    let [names, schemas, display] = checks;
    [names, schemas, display, Check::summing_up("examples", findings, counted(calls, "call"))]
}

fn name(tool: &ToolSpec) -> Finding {
    let is_long = tool.name.len() > LONGEST_SAFE_NAME;
    let long = format!(
        "with a client's prefix, a name of over {LONGEST_SAFE_NAME} characters may be too long; shorten it"
    );
    check_name(&tool.name).err().map(|rule| (Failed, rule)).or(is_long.then_some((Warning, long)))
}

fn schemas(tool: &ToolSpec, offer: Option<&Offer>, room: &PatternRoom) -> Finding {
    if let Err(fault) = check_schemas(tool, room) {
        return Some((Failed, fault));
    }
    if offer.is_some_and(|offer| offer.parameters().to_string().contains("\"$ref\":")) {
        return Some((Warning, "its `parameters` are offered with a `$ref`, which some providers refuse; avoid recursive types".into()));
    }
    let is_blank = tool.description.trim().is_empty();
    is_blank.then(|| (Warning, "it has no description, by which a model would choose it".into()))
}

fn display(tool: &ToolSpec) -> Finding {
    let script = tool.display_script.as_ref()?;
    let mut inputs = [None].into_iter().chain(tool.examples.iter().map(Some));
    let fault = inputs.find_map(|args| check_display_script(script, args).err())?;
    Some((Failed, format!("the display script {fault}")))
}

async fn example(run: &Run, offer: &Offer, args: &Value) -> Finding {
    let (spec, call) = (offer.spec(), run.call(Call::new(offer.name(), args.clone())));
    let wait = if spec.passive || spec.subscription { LONGEST_WAIT } else { Duration::MAX };
    let (verdict, what) = match tokio::time::timeout(wait, call).await {
        Err(_) => (Warning, "was still waiting after 10 s".into()),
        Ok(outcome) => match outcome.error_kind() {
            Some(ErrorKind::Crashed) => (Crashed, format!("failed: {}", outcome.text())),
            Some(ErrorKind::Denied) => (Warning, format!("was not run: {}", outcome.text())),
            Some(_) => (Failed, format!("failed: {}", outcome.text())),
            None if spec.subscription
                || spec.output_schema.is_none()
                || outcome.output.structured.is_some() =>
            {
                return None;
            }
            None => {
                (Failed, "gave no structured result, which the `output_schema` promises".into())
            }
        },
    };
    Some((verdict, format!("the example {} {}", cut(&args.to_string(), 200), cut(&what, 1000))))
}

fn about(tool: &ToolSpec, finding: Finding) -> Finding {
    finding.map(|(verdict, note)| (verdict, format!("{}: {note}", cut(&tool.name, 80))))
}

fn counted(count: usize, thing: &str) -> String {
    format!("{count} {thing}{}", if count == 1 { "" } else { "s" })
}
