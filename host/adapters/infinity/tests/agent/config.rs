//! The ways to attach: as a thread's source, beside another source, and as plain tools.

use std::convert::Infallible;
use std::rc::Rc;
use std::sync::Arc;

use infinity_agent_core::system::StaticThreadConfig;
use infinity_agent_core::tools::sleep::TokioSleepTool;
use parking_lot::Mutex;
use rap_client::http::HttpClient;
use rap_client::notifier::RapNotifier;
use serde_json::json;
use toolbay_host::Isolation;
use toolbay_infinity::Tools;
use toolbay_plugin_api::{tool, tools};
use toolbay_tests::{Stage, soon};

use crate::scene::{Scene, locally, staged};

/// Has the name of one of Infinity's built-in tools.
#[tool]
fn spawn_thread() {}

/// Has the name of one of Infinity's optional tools.
#[tool]
fn sleep() {}

/// Stands in for the client of a RAP server, and keeps what it is asked to post.
#[derive(Clone, Default)]
struct Posts(Arc<Mutex<Vec<String>>>);

#[async_trait::async_trait]
impl HttpClient for Posts {
    type Error = Infallible;

    async fn post(&self, url: &str, _: &str) -> Result<u16, Infallible> {
        self.0.lock().push(url.into());
        Ok(200)
    }

    async fn get(&self, _: &str) -> Result<(u16, Vec<u8>), Infallible> {
        Ok((404, Vec::new()))
    }
}

fn count<H: HttpClient + 'static>(scene: &Scene<H>, name: &str) -> usize {
    scene.offered().into_iter().filter(|offered| *offered == name).count()
}

/// Subscribes and cancels, and waits until the plugin's producer has stopped.
async fn cancel_a_feed<H: HttpClient + 'static>(stage: &Stage, scene: &mut Scene<H>) {
    scene.call("sub", "feed", json!({ "count": 0, "ending": "never" })).await;
    scene.call("stop", "cancel_subscription", json!({ "tool_call_id": "sub" })).await;
    stage.await_note("feed stopped").await;
}

#[tokio::test]
async fn a_thread_keeps_its_tools_until_it_rests_and_wakes_to_the_folder_as_it_is() {
    locally(async {
        let (stage, mut scene) = staged().await;

        stage.remove("probe").await;
        assert_eq!(scene.call("a", "wipe", json!({ "target": "x" })).await, "x is gone");
        scene.rest();
        while !scene.system.is_idle() {
            soon(scene.system.next_lifecycle_event()).await;
        }
        scene.prompt().await;

        assert_eq!([count(&scene, "wipe"), count(&scene, "calculator")], [0, 1]);
    })
    .await;
}

#[tokio::test]
async fn beside_another_source_its_tools_win_and_its_prompt_and_notifier_stay() {
    locally(async {
        let (stage, posts) = (Stage::new(Isolation::Process).await, Posts::default());
        let own = StaticThreadConfig {
            tools: vec![Rc::new(TokioSleepTool)],
            extra_system_prompt: Some("Be brief.".into()),
            rap_notifier: Some(RapNotifier::new(vec!["server".into()], posts.clone())),
        };
        let tools = Tools::new(stage.toolbox().tools(tools![spawn_thread, sleep]));

        let mut scene = Scene::open(|builder| builder.thread_config(tools.beside(own))).await;

        assert_eq!([count(&scene, "sleep"), count(&scene, "spawn_thread")], [1, 1]);
        assert!(scene.request.tools.iter().all(|tool| !tool.description.starts_with("Has the")));
        assert!(scene.request.preamble.as_ref().unwrap().contains("Be brief."));
        cancel_a_feed(&stage, &mut scene).await;
        assert_eq!(*posts.0.lock(), ["server/cancel_tool_call"]);
    })
    .await;
}

#[tokio::test]
async fn plain_tools_serve_a_whole_system() {
    locally(async {
        let stage = Stage::new(Isolation::Process).await;
        let tools = Tools::new(stage.toolbox().tools(tools![sleep])).except(["sleep"]);
        let plain = tools.snapshot().await;

        let mut scene = Scene::open(|builder| {
            builder.with_tokio_sleep_tools().tools(plain).rap_notifier(tools.notifier())
        })
        .await;

        assert_eq!(count(&scene, "sleep"), 1);
        cancel_a_feed(&stage, &mut scene).await;
    })
    .await;
}

#[tokio::test]
async fn plain_tools_serve_one_thread() {
    locally(async {
        let (stage, posts) = (Stage::new(Isolation::Process).await, Posts::default());
        let tools = Tools::new(stage.toolbox());
        let notifier =
            tools.notifier_beside(RapNotifier::new(vec!["server".into()], posts.clone()));
        let mut scene = Scene::open(|builder| builder.rap_notifier(notifier)).await;
        assert_eq!(count(&scene, "feed"), 0);
        scene.rest();

        scene.thread = scene.system.thread_builder().tools(tools.snapshot().await).launch().await;
        scene.prompt().await;

        cancel_a_feed(&stage, &mut scene).await;
        assert_eq!(*posts.0.lock(), ["server/cancel_tool_call"]);
    })
    .await;
}
