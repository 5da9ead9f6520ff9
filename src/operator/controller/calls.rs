//! The calls that are under way. They run concurrently, and any of them can be abandoned.

use std::collections::BTreeMap;

use futures::future::{AbortHandle, BoxFuture, abortable};
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};

use super::perform::{Clients, perform, run_errand};
use crate::operator::control_loop::{CallId, DoneErrand, Errand};
use crate::plan::{Action, Outcome};

pub enum Finished {
    Action(CallId, Action, Outcome),
    Errand(DoneErrand),
}

#[derive(Default)]
pub struct Calls {
    actions: FuturesUnordered<BoxFuture<'static, (CallId, Action, Outcome)>>,
    handles: BTreeMap<CallId, AbortHandle>,
    errands: FuturesUnordered<BoxFuture<'static, DoneErrand>>,
}

impl Calls {
    pub fn start(&mut self, clients: Clients, id: CallId, action: Action) {
        let (call, handle) = abortable(perform(clients, action.clone()));
        let call = call.map(move |outcome| (id, action, outcome.unwrap_or(Outcome::Abandoned)));
        self.handles.insert(id, handle);
        self.actions.push(call.boxed());
    }

    pub fn start_errand(&mut self, clients: Clients, errand: Errand) {
        self.errands.push(run_errand(clients, errand).boxed());
    }

    /// Closing the connection makes the API server drop a request that a webhook is holding up.
    pub fn abandon(&mut self, id: CallId) {
        if let Some(handle) = self.handles.get(&id) {
            handle.abort();
        }
    }

    pub fn abandon_all(&mut self) {
        self.handles.values().for_each(AbortHandle::abort);
        self.errands.clear();
    }

    pub async fn next(&mut self) -> Finished {
        tokio::select! {
            biased;
            Some((id, action, outcome)) = self.actions.next() => {
                self.handles.remove(&id);
                Finished::Action(id, action, outcome)
            }
            Some(done) = self.errands.next() => Finished::Errand(done),
            else => std::future::pending().await,
        }
    }
}
