//! One run of a core module as a CGI script.

use std::task::{Context, Poll};

use berth_host::Pipe;
use berth_host::cgi::Reply;
use berth_sandbox::response::Writer;
use wasmtime::bail;
use wasmtime_wasi::I32Exit;

use super::{Request, Return, failure};
use crate::instance::{Instance, Task};
use crate::lease::Lease;
use crate::linked::Exports;

pub(crate) struct ScriptCall {
    task: Task<(Box<Instance>, wasmtime::Result<()>)>,
    reply: Reply,
}

impl ScriptCall {
    pub(super) fn new(mut instance: Box<Instance>, request: Request) -> Self {
        let pipe = Pipe::default();
        let reply = Reply::new(pipe.clone());
        let task = Box::pin(async move {
            let result = run(&mut instance, request, pipe).await;
            (instance, result)
        });
        Self { task, reply }
    }

    pub(super) fn poll(
        &mut self,
        lease: &mut Lease,
        response: &mut Writer,
        context: &mut Context<'_>,
    ) -> Poll<Return> {
        let Poll::Ready((instance, result)) = lease.enter(|| self.task.as_mut().poll(context))
        else {
            return self
                .reply
                .forward(response, context)
                .map_or_else(Return::cut_short, |()| Poll::Pending);
        };
        // An exit leaves nothing behind but globals and memory, which a rewind restores.
        let ended = result.or_else(|error| match error.downcast_ref() {
            Some(I32Exit(0)) => Ok(()),
            _ => Err(failure(instance.store.data(), &error)),
        });
        let (orderly, passed) = (ended.is_ok(), self.reply.finish(response, ended.is_ok()));
        Poll::Ready(Return { instance: Some(instance), orderly, outcome: ended.and(passed) })
    }
}

async fn run(instance: &mut Instance, request: Request, pipe: Pipe) -> wasmtime::Result<()> {
    let Instance { store, exports: Exports::Module { start, .. }, .. } = instance else {
        bail!("the instance is not a module's")
    };
    store.data_mut().start_process(request, pipe).await?;
    start.call_async(store, ()).await
}
