use tokio::runtime::{Builder, Handle};
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use crate::http::Server;
use crate::{Config, Error, Result, Searcher, Worker};

/// `serve` is `run` without the worker.
///
/// Requests have threads of their own, so no load on them delays the stream or the lease. They only move bytes, and
/// each further one costs every request a wake-up, so they are given half the cores.
pub async fn run(config: &Config, with_worker: bool) -> Result<()> {
    let cores = std::thread::available_parallelism().map_or(1, |cores| cores.get());
    let requests =
        Builder::new_multi_thread().worker_threads(cores.div_ceil(2)).thread_name("requests").enable_all().build();
    let requests = requests.map_err(Error::io("cannot start"))?;
    let outcome = serve(config.clone(), with_worker, requests.handle()).await;
    requests.shutdown_background();
    outcome
}

async fn serve(config: Config, with_worker: bool, requests: &Handle) -> Result<()> {
    let stop = on_signal()?;
    let searcher = requests.spawn(async move { Searcher::connect(&config).await }).await??;
    let worker = if with_worker { Some(Worker::prepare(&searcher, false).await?) } else { None };
    let server = requests.spawn(async move { Server::bind(&searcher).await }).await??;

    let serving = requests.spawn(server.serve(stop.clone()));
    let worker = worker.map(|worker| tokio::spawn(worker.run(stop)));
    let working = async {
        if let Some(worker) = worker {
            worker.await?;
        }
        Ok(())
    };
    tokio::try_join!(async { serving.await? }, working)?;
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
