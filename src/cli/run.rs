use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use crate::http::Server;
use crate::{Config, Error, Result, Searcher, Worker};

/// `serve` is `run` without the worker.
pub async fn run(config: &Config, with_worker: bool) -> Result<()> {
    let stop = on_signal()?;
    let searcher = Searcher::connect(config).await?;
    let worker = if with_worker { Some(Worker::prepare(&searcher, false).await?) } else { None };
    let server = Server::bind(&searcher).await?;
    let worker = worker.map(|worker| tokio::spawn(worker.run(stop.clone())));
    let working = async {
        if let Some(worker) = worker {
            worker.await?;
        }
        Ok(())
    };
    tokio::try_join!(server.serve(stop), working)?;
    tracing::info!("stopped");
    Ok(())
}

fn on_signal() -> Result<CancellationToken> {
    let stop = CancellationToken::new();
    for kind in [SignalKind::terminate(), SignalKind::interrupt()] {
        let (mut signals, stop) = (signal(kind).map_err(Error::io("cannot handle signals"))?, stop.clone());
        tokio::spawn(async move {
            signals.recv().await;
            stop.cancel();
        });
    }
    Ok(stop)
}
