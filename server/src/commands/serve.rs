//! `dirmesh serve`: one node, in the foreground.

use std::io;

use sd_notify::NotifyState;
use tokio::signal::unix::{SignalKind, signal};

use super::{CommandResult, NodeArgs};
use crate::daemon::{self, Daemon};
use crate::logging;
use crate::setup::Setup;

pub fn run(args: &NodeArgs) -> CommandResult {
    let setup = Setup::load(&args.config)?;
    logging::start(&setup.config)?;
    let outcome = serve(setup);
    logging::finish();
    outcome
}

fn serve(setup: Setup) -> CommandResult {
    let runtime = daemon::runtime()?;
    let outcome = runtime.block_on(async {
        let (told_to_stop, mut hangup) = (stop_signal()?, signal(SignalKind::hangup())?);
        let daemon = Daemon::start(setup).await?;
        let node = daemon.node.clone();
        notify(NotifyState::Ready);
        tokio::spawn(async move {
            told_to_stop.await;
            notify(NotifyState::Stopping);
            node.stop();
        });
        daemon.run(async || hangup.recv().await.unwrap_or_default()).await;
        Ok(())
    });
    daemon::leave(runtime);
    outcome
}

/// Does nothing unless a service manager has set `NOTIFY_SOCKET`.
fn notify(state: NotifyState<'_>) {
    if let Err(error) = sd_notify::notify(&[state]) {
        tracing::warn!("cannot notify the service manager: {error}; check `NOTIFY_SOCKET`, or unset it");
    }
}

/// Takes over SIGTERM and SIGINT at once, and resolves when one comes.
pub(super) fn stop_signal() -> io::Result<impl Future<Output = ()>> {
    let [mut terminate, mut interrupt] = [signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?];
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}
