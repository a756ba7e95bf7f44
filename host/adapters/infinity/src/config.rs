//! Begins a run each time that Infinity resolves a thread's configuration.

use std::error::Error;
use std::marker::PhantomData;
use std::rc::Rc;

use infinity_agent_core::system::{ThreadConfig, ThreadConfigSource};
use infinity_agent_core::traits::InputSender;
use rap_client::http::HttpClient;
use rap_protocol::ThreadId;

use crate::{Signals, Tools};

type Resolved<M, H> = Result<ThreadConfig<M, H>, Box<dyn Error + Send + Sync>>;

#[async_trait::async_trait(?Send)]
impl<M: InputSender + 'static> ThreadConfigSource<M, Signals> for Tools {
    async fn resolve(&self, _: &ThreadId<str>) -> Resolved<M, Signals> {
        let tools = self.snapshot().await.into_iter().map(Rc::from).collect();
        Ok(ThreadConfig { tools, extra_system_prompt: None, rap_notifier: Some(self.notifier()) })
    }
}

pub(crate) struct Beside<S, H> {
    pub(crate) tools: Tools,
    pub(crate) source: S,
    pub(crate) client: PhantomData<H>,
}

#[async_trait::async_trait(?Send)]
impl<M, H, S> ThreadConfigSource<M, Signals<H>> for Beside<S, H>
where
    M: InputSender + 'static,
    H: HttpClient + 'static,
    S: ThreadConfigSource<M, H>,
{
    async fn resolve(&self, thread: &ThreadId<str>) -> Resolved<M, Signals<H>> {
        let ThreadConfig { mut tools, extra_system_prompt, rap_notifier } =
            self.source.resolve(thread).await?;
        let added = self.tools.begin(&tools.iter().map(|tool| tool.name()).collect()).await;
        tools.extend(added.into_iter().map(Rc::from));
        let rap_notifier = Some(self.tools.calls.notifier(rap_notifier));
        Ok(ThreadConfig { tools, extra_system_prompt, rap_notifier })
    }
}
