//! The calls that are under way. They run concurrently, and any of them can be abandoned.

use std::collections::BTreeMap;

use futures::{
    FutureExt, StreamExt,
    future::{AbortHandle, BoxFuture, abortable},
    stream::FuturesUnordered,
};

use super::perform::{Clients, perform};
use crate::{
    cluster::ApiError,
    control_loop::CallId,
    model::Record,
    plan::{Action, Failure, Outcome},
    report::Write,
};

#[expect(clippy::large_enum_variant, reason = "only one exists at a time")]
pub enum Finished {
    Action(CallId, Action, Outcome),
    Write(Write, Result<Option<Record>, Failure>),
}

type Published = (Write, Result<Option<Record>, ApiError>);

#[derive(Default)]
pub struct Calls {
    actions: FuturesUnordered<BoxFuture<'static, (CallId, Action, Outcome)>>,
    handles: BTreeMap<CallId, AbortHandle>,
    publishing: Option<BoxFuture<'static, Published>>,
    last_publish_error: Option<ApiError>,
}

impl Calls {
    pub fn start(&mut self, clients: Clients, id: CallId, action: Action) {
        let (call, handle) = abortable(perform(clients, action.clone()));
        let call = call.map(move |outcome| (id, action, outcome.unwrap_or(Outcome::Abandoned)));
        self.handles.insert(id, handle);
        self.actions.push(call.boxed());
    }

    pub fn publish(&mut self, Clients { cluster, instance, .. }: Clients, write: Write) {
        self.publishing = Some(Box::pin(async move {
            let result = cluster.publish(&write, &instance).await;
            (write, result)
        }));
    }

    /// Closing the connection makes the API server drop a request that a webhook is holding up.
    pub fn abandon(&mut self, id: CallId) {
        self.handles.get(&id).inspect(|handle| handle.abort());
    }

    pub fn abandon_all(&mut self) {
        self.handles.values().for_each(AbortHandle::abort);
        self.publishing = None;
    }

    pub async fn next(&mut self) -> Finished {
        let publishing = futures::future::OptionFuture::from(self.publishing.as_mut());
        tokio::select! {
            biased;
            Some((id, action, outcome)) = self.actions.next() => {
                self.handles.remove(&id);
                Finished::Action(id, action, outcome)
            }
            Some((write, result)) = publishing => {
                self.publishing = None;
                if let Err(error) = &result
                    && self.last_publish_error.replace(error.clone()).as_ref() != Some(error)
                {
                    tracing::warn!(%error, "cannot write a status, record or event; recoveries go on");
                }
                Finished::Write(write, result.map_err(Into::into))
            }
            else => std::future::pending().await,
        }
    }
}
