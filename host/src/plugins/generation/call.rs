//! Takes one call to a running instance, and waits for its answer.
//!
//! Invariant: a call that a plugin may have seen is never sent again.
//!
//! Invariant: a caller that gives up is free at once. Its call keeps its slot until the plugin
//! ends it, or until it has overrun so far that the instance is retired.

use std::sync::atomic::Ordering;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, oneshot};
use tokio::time::{Instant, timeout, timeout_at};
use tokio_util::sync::CancellationToken;
use toolbay_plugin_api::{Args, Context, ErrorKind, ToolError};

use super::calls::{Answer, subscription_ended, wait_ended};
use super::instance::Instance;
use super::manifest::Declared;
use super::{Generation, QUEUE};
use crate::Isolation;
use crate::library::Request;

const QUICK: Duration = Duration::from_micros(60);
const OVERRUN: Duration = Duration::from_secs(5);
/// How long a subscription that comes too late may take to be acknowledged before it is ended.
const LAST_ACKNOWLEDGEMENT: Duration = Duration::from_secs(5);
/// Bounds the restarts for one call, of a plugin that dies each time just after it has started.
const MOST_RESTARTS: usize = 3;

/// A call on its way.
pub(super) struct Errand<'a> {
    pub(super) tool: &'a Declared,
    pub(super) args: &'a Args,
    pub(super) context: &'a Context,
    pub(super) deadline: Option<Instant>,
    /// Asked again after every wait, since the settings may have changed.
    pub(super) is_permitted: &'a (dyn Fn() -> Result<(), ToolError> + Sync),
}

/// A call that the plugin has been sent. Dropped without its answer, it is cancelled.
struct Sent<'a> {
    generation: &'a Arc<Generation>,
    errand: &'a Errand<'a>,
    instance: Arc<Instance>,
    id: u64,
    answer: Option<oneshot::Receiver<Answer>>,
    permits: Permits,
}

#[derive(Default)]
struct Permits {
    room: Option<OwnedSemaphorePermit>,
    _slot: Option<OwnedSemaphorePermit>,
    own_slot: Option<OwnedSemaphorePermit>,
}

impl Generation {
    /// Runs an `inline` tool of an in-process plugin here and now, where that needs no waiting and
    /// nobody listens for updates. Otherwise it returns `None`, and nothing has happened.
    pub(super) fn call_inline(
        &self,
        tool: &Declared,
        args: &Args,
        context: &Context,
    ) -> Option<Answer> {
        let is_plain = !tool.only_waits() && !self.is_exclusive() && !context.wants_updates();
        if !tool.spec.inline || !is_plain || self.launch.isolation() != Isolation::InProcess {
            return None;
        }
        let instance = self.running_instance().filter(|instance| instance.own_slots.is_none())?;
        let (_slot, plugin) = (instance.slots.try_acquire().ok()?, instance.link.borrow_plugin()?);
        let max_message = self.launch.settings.max_message;
        let request = Request::new(&tool.own_name, args.value(), context, max_message).ok()?;
        let (kind, payload) = plugin.call_inline(&request)?;
        self.launch.calls.fetch_add(1, Ordering::Relaxed);
        Some(instance.calls.decode(kind, payload.into()))
    }

    pub(super) async fn call(self: &Arc<Self>, errand: &Errand<'_>) -> Answer {
        let room = self.room.clone().try_acquire_owned().map_err(|_| {
            ToolError::failed(format_args!(
                "{} is busy, with {QUEUE} calls waiting; try again later, or raise `max_calls`",
                self.launch
            ))
        })?;
        let turn = if self.is_exclusive() { Some(self.heir.read().await) } else { None };
        if let Some(seat) = turn.as_deref().cloned().flatten() {
            drop((turn, room));
            return Box::pin(seat.forward(errand)).await;
        }

        let Errand { tool, args, context, .. } = errand;
        let max_message = self.launch.settings.max_message;
        let request = Request::new(&tool.own_name, args.value(), context, max_message)?;
        let acknowledged = tool.spec.subscription.then(CancellationToken::new);
        let mut sent = self.send(errand, request, acknowledged.as_ref()).await?;
        sent.permits.room = Some(room);
        match acknowledged {
            Some(acknowledged) => Box::pin(sent.follow(acknowledged)).await,
            None if tool.spec.passive && turn.is_some() => Box::pin(sent.wait()).await,
            None => sent.answer_soon().await,
        }
    }

    async fn send<'a>(
        self: &'a Arc<Self>,
        errand: &'a Errand<'a>,
        request: Request,
        acknowledged: Option<&CancellationToken>,
    ) -> Result<Sent<'a>, ToolError> {
        let (mut restarts, mut calls_before) = (0, None);
        loop {
            let instance = match self.running_instance() {
                Some(instance) => instance,
                None => {
                    // An instance that took a call is not known to have died by itself.
                    let calls = Some(self.launch.calls.load(Ordering::Relaxed));
                    restarts = if std::mem::replace(&mut calls_before, calls) == calls {
                        restarts + 1
                    } else {
                        0
                    };
                    if restarts == MOST_RESTARTS {
                        let why =
                            format!("{} dies each time it has started; see its log", self.launch);
                        return Err(ToolError::new(ErrorKind::Crashed, why));
                    }
                    Box::pin(self.revive()).await?
                }
            };
            let Some(permits) = take_slots(&instance, errand.tool).await else { continue };
            (errand.is_permitted)()?;
            let opened =
                instance.calls.open(errand.context.clone(), errand.tool, acknowledged.cloned());
            let Some((id, answer)) = opened else { continue };
            if instance.link.call(id, &errand.tool.spec, &request) {
                self.launch.calls.fetch_add(1, Ordering::Relaxed);
                let answer = Some(answer);
                return Ok(Sent { generation: self, errand, instance, id, answer, permits });
            }
            instance.calls.take_back(id);
            instance.turn_away();
        }
    }
}

/// Returns `None` if the instance has turned its callers away.
async fn take_slots(instance: &Instance, tool: &Declared) -> Option<Permits> {
    let mut permits = Permits::default();
    if !tool.only_waits() {
        permits._slot = Some(instance.slots.clone().acquire_owned().await.ok()?);
    }
    if let Some(own_slots) = &instance.own_slots {
        permits.own_slot = Some(own_slots.clone().acquire_owned().await.ok()?);
    }
    Some(permits)
}

impl Sent<'_> {
    async fn answer(&mut self) -> Answer {
        let Some(answered) = &mut self.answer else { return Err(ToolError::cancelled()) };
        let answer = answered.await.unwrap_or_else(|_| Err(ToolError::cancelled()));
        self.answer = None;
        answer
    }

    /// Going to sleep and being woken takes longer than a quick tool does. So while such a call is
    /// the plugin's only one, its task keeps the runtime polling, and other tasks run meanwhile.
    async fn answer_soon(&mut self) -> Answer {
        static HAS_SPARE_CORE: LazyLock<bool> = LazyLock::new(|| {
            std::thread::available_parallelism().is_ok_and(|cores| cores.get() > 1)
        });
        let Self { generation, errand, .. } = *self;
        let room = generation.launch.settings.max_calls + QUEUE;
        let is_alone = || generation.room.available_permits() + 1 == room;
        if !is_alone() || !*HAS_SPARE_CORE {
            return self.answer().await;
        }
        // The system's clock, as a test may have paused the runtime's.
        let (began, is_quick) = (std::time::Instant::now(), &errand.tool.is_quick);
        let is_early = || began.elapsed() < QUICK;
        let is_open = |answer: &oneshot::Receiver<Answer>| answer.is_empty();
        while is_quick.load(Ordering::Relaxed)
            && self.answer.as_ref().is_some_and(is_open)
            && is_early()
            && is_alone()
        {
            tokio::task::yield_now().await;
        }
        let answer = self.answer().await;
        is_quick.store(is_early(), Ordering::Relaxed);
        answer
    }

    /// A passive call of an exclusive plugin, which must not hold up a handover.
    async fn wait(&mut self) -> Answer {
        let mut farewell = self.generation.farewell.subscribe();
        let launch = &self.generation.launch;
        tokio::select! {
            answer = self.answer() => answer,
            _ = farewell.wait_for(|farewell| farewell.is_handing_over) => {
                Err(wait_ended(&format!("{launch} is being replaced")))
            }
        }
    }

    /// A subscription, which lasts only while new runs get its generation.
    async fn follow(&mut self, acknowledged: CancellationToken) -> Answer {
        let mut farewell = self.generation.farewell.subscribe();
        let launch = &self.generation.launch;
        let own_slot = self.permits.own_slot.take();
        let left = async {
            let mut left = std::pin::pin!(async {
                let left = farewell.wait_for(|now| now.left.is_some() || now.is_handing_over).await;
                left.ok().and_then(|now| now.left).unwrap_or("is being replaced")
            });
            tokio::select! {
                () = acknowledged.cancelled() => {
                    drop(own_slot);
                    left.await
                }
                how = &mut left => {
                    let _ = timeout(LAST_ACKNOWLEDGEMENT, acknowledged.cancelled()).await;
                    how
                }
            }
        };
        let answer = tokio::select! {
            biased;
            answer = self.answer() => answer,
            how = left => return Err(subscription_ended(&format!("{launch} {how}"))),
        };
        // After a malformed event, the plugin does not know that its subscription is over.
        answer.inspect_err(|_| self.instance.link.cancel(self.id))
    }
}

impl Drop for Sent<'_> {
    fn drop(&mut self) {
        let Some(answer) = self.answer.take() else { return };
        self.instance.link.cancel(self.id);
        let launch = &self.generation.launch;
        let deadline = self.errand.deadline.unwrap_or(Instant::now() + launch.settings.timeout);
        let (generation, instance) =
            (Arc::downgrade(self.generation), Arc::downgrade(&self.instance));
        let (tool, permits) =
            (self.errand.tool.spec.name.clone(), std::mem::take(&mut self.permits));
        launch.spawn(async move {
            let has_overrun = timeout_at(deadline + OVERRUN, answer).await.is_err();
            if let (true, Some(generation), Some(instance)) =
                (has_overrun, generation.upgrade(), instance.upgrade())
            {
                generation.retire(&instance, &tool);
            }
            drop(permits);
        });
    }
}
