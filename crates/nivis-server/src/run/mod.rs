//! A server's life: start the generators, listen, reload, go unready, drain, release.

mod process;
mod reload;
mod starting;

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use nivis::internal::error;
use nivis::{Builder, Config, Nivis, Result};
use tokio::time::{sleep, timeout};
use tokio_util::task::TaskTracker;

use self::reload::Reloader;
use crate::http::Http;
use crate::listener::Port;
use crate::options::Options;
use crate::resp::Resp;
use crate::service::{Metrics, Service, on_thread};

/// The pause between closing the listeners and closing idle connections. Within it, a busy client
/// gets a reply that tells it to reconnect, so no connection closes while a request is on its way.
const IDLE_GRACE: Duration = Duration::from_millis(500);

/// Serves until SIGTERM or Ctrl-C, then drains and gives back every worker id.
///
/// A second signal cuts the drain short. On SIGHUP it goes over to what `reread` then gives.
pub fn serve(
    config: Config,
    options: Options,
    reread: impl Fn() -> Result<Config> + Send + Sync + 'static,
) -> Result<()> {
    let cannot_start = |cause| error!(Unavailable, "cannot start serving: {cause}");
    let runtime = process::runtime().map_err(cannot_start)?;
    let signals = process::count_stop_signals(&runtime).map_err(cannot_start)?;
    let hangups = process::count_hangups(&runtime).map_err(cannot_start)?;
    let reloader = Reloader { config, reread: Arc::new(reread), hangups };
    let signalled = |times: u32| {
        let mut signals = signals.clone();
        async move { drop(signals.wait_for(|count| *count >= times).await) }
    };
    let outcome = runtime.block_on(open_and_run(reloader, options, signalled(1), signalled(2)));
    // A start that is still waiting for a worker id must not hold up the exit.
    runtime.shutdown_background();
    outcome.inspect(|()| tracing::info!("stopped"))
}

async fn open_and_run(
    reloader: Reloader,
    mut options: Options,
    stop: impl Future<Output = ()>,
    stop_now: impl Future<Output = ()>,
) -> Result<()> {
    let metrics = Arc::new(Metrics::default());
    let meter = Arc::clone(&metrics);
    let nivis = Builder::from(reloader.config.clone())
        .observe_stores(move |call, took, failed| meter.count_store_call(call, took, failed))
        .open_lazily()?;
    if let Some(warning) = options.check_exposure(nivis.store_is_named())? {
        tracing::warn!("{warning}");
    }
    process::fit_connections_to_files(&mut options);
    let outcome = run(&nivis, options, reloader, metrics, stop, stop_now).await;
    on_thread(move || nivis.close()).await?;
    outcome
}

async fn run(
    nivis: &Nivis,
    options: Options,
    reloader: Reloader,
    metrics: Arc<Metrics>,
    stop: impl Future<Output = ()>,
    stop_now: impl Future<Output = ()>,
) -> Result<()> {
    let http = Port::bind(options.http)?;
    let resp = options.resp.map(Port::bind).transpose()?;
    let mut stop = pin!(stop);
    let service = tokio::select! {
        started = start(nivis.clone(), options, metrics) => started?,
        () = &mut stop => return Ok(()),
    };
    let (tasks, tls) = (TaskTracker::new(), &service.options().tls);
    if let Some(resp) = resp {
        let resp = resp.listen()?;
        tracing::info!("listening for RESP on {}", resp.address());
        tasks.spawn(resp.run(service.clone(), Resp(service.clone()), tasks.clone()));
    }
    let http = http.listen()?;
    let scheme = if tls.is_some() { "https" } else { "http" };
    tracing::info!("listening for HTTP on {0} (dashboard: {scheme}://{0}/)", http.address());
    tasks.spawn(http.run(service.clone(), Http::new(&service), tasks.clone()));
    tasks.spawn(service.clone().tend_keys());
    tasks.close();

    tokio::select! {
        () = stop => {}
        () = reloader.run(service.clone()) => {}
    }
    let service = service.latest();
    tokio::select! {
        () = drain(&service, &tasks) => {}
        () = stop_now => tracing::warn!("told to stop again; dropping open connections"),
    }
    Ok(())
}

/// Opens the store and starts, all at once, the generators that must be ready.
async fn start(nivis: Nivis, options: Options, metrics: Arc<Metrics>) -> Result<Arc<Service>> {
    let opener = nivis.clone();
    let store = on_thread(move || opener.store()).await??;
    let (is_embedded, store) = (store.is_embedded(), store.describe());
    if is_embedded {
        tracing::info!(
            "the store is {store}, the embedded one, which is for one host only; servers on \
             several hosts need a shared one, to which `nivis store move` takes this one"
        );
    } else {
        tracing::info!("the store is {store}");
    }
    starting::start_all(&nivis, &options).await?;
    Ok(Arc::new(Service::new(nivis, options, metrics, store)))
}

async fn drain(service: &Service, tasks: &TaskTracker) {
    let (shutdown, options) = (service.shutdown(), service.options());
    tracing::info!(connections = service.connections(), "stopping: unready, then draining");
    shutdown.unready.begin();
    sleep(options.drain_delay).await;
    shutdown.closing.begin();
    let _ = timeout(IDLE_GRACE, tasks.wait()).await;
    shutdown.draining.begin();
    if timeout(options.drain_timeout, tasks.wait()).await.is_err() {
        let connections = service.connections();
        tracing::warn!(connections, "drain_timeout has passed; dropping what is still open");
    }
}
