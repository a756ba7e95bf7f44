//! A started plugin at work: finds the tool, picks its thread, and keeps the open calls.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{self, Waker};

use serde::Deserialize;
use toolbay_abi::kind;

use super::call::OpenCall;
use super::ffi::Host;
use super::{StartFn, logging};
use crate::context::Caller;
use crate::{Args, Plugin, Setup, Tool, ToolError, panic};

pub(super) struct Service {
    pub(super) host: Host,
    tools: BTreeMap<String, Arc<dyn Tool>>,
    open: Arc<OpenCalls>,
    plugin: Plugin,
    setup: Setup,
}

#[derive(Deserialize)]
struct StartContext {
    plugin_dir: PathBuf,
    data_dir: PathBuf,
    log_level: Option<String>,
}

impl Service {
    pub(super) fn start(
        host: Host,
        start: StartFn,
        config: &str,
        context: &str,
    ) -> Result<Self, ToolError> {
        let context: StartContext = serde_json::from_str(context)?;
        panic::note_places();
        logging::forward_to(host, context.log_level.as_deref());

        let setup = Setup::new(serde_json::from_str(config)?, context.plugin_dir, context.data_dir);
        let plugin = start(&setup)?;
        let manifest = plugin.manifest();
        // Reversed, so that the earlier of two tools with one name is kept, as the host does.
        let tools = plugin.tools.iter().rev().map(|tool| (tool.spec().name.clone(), tool.clone()));
        let tools = tools.collect();
        host.send(0, kind::MANIFEST, &manifest);
        Ok(Self { host, tools, open: Arc::default(), plugin, setup })
    }

    pub(super) fn call(&self, id: u64, name: &str, args: &str, context: &str) {
        let Some(tool) = self.tools.get(name) else {
            self.host.send(id, kind::NOT_FOUND, ToolError::not_found(name).message());
            return;
        };
        let call = Arc::new(OpenCall::new(self.host, id, tool.clone(), context));
        let listed = self.open.list(id, &call);
        if self.host.is_cancelled(id) {
            return call.answer(Err(ToolError::cancelled()));
        }

        let args = Args::from_text(args);
        let mut idle = task::Context::from_waker(Waker::noop());
        let runtime = match (!tool.is_blocking()).then(|| self.setup.runtime()).transpose() {
            Ok(runtime) => runtime,
            Err(error) => return call.answer(Err(error)),
        };
        let mut work = Box::pin(async move {
            call.run(args).await;
            drop(listed);
        });
        // The first poll happens here, so a tool that never waits never changes thread.
        let entered = runtime.map(|runtime| runtime.enter());
        if work.as_mut().poll(&mut idle).is_ready() {
            return;
        }
        drop(entered);
        match self.setup.runtime() {
            Ok(runtime) if tool.spec().inline => runtime.block_on(work),
            Ok(runtime) => drop(runtime.spawn(work)),
            Err(error) => drop(self.host.send(id, kind::FAILED, error.message())),
        }
    }

    pub(super) fn cancel(&self, id: u64) {
        let call = self.open.lock().get(&id).cloned();
        if let Some(call) = call {
            call.cancellation().cancel();
        }
    }

    pub(super) fn stop(self) {
        let Self { tools, plugin, setup, .. } = self;
        drop(tools);
        plugin.stop(&setup);
        // Dropping the runtime drops its tasks and joins its threads.
        drop(setup);
    }
}

/// The calls that `cancel` can reach.
#[derive(Default)]
struct OpenCalls(Mutex<BTreeMap<u64, Arc<OpenCall>>>);

impl OpenCalls {
    fn list(self: &Arc<Self>, id: u64, call: &Arc<OpenCall>) -> Listed {
        self.lock().insert(id, call.clone());
        Listed(self.clone(), id)
    }

    fn lock(&self) -> MutexGuard<'_, BTreeMap<u64, Arc<OpenCall>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

struct Listed(Arc<OpenCalls>, u64);

impl Drop for Listed {
    fn drop(&mut self) {
        self.0.lock().remove(&self.1);
    }
}
