//! The series of named clients. A client with only some generators is shown only its own.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::DescriptorEncoder;
use prometheus_client::metrics::counter::ConstCounter;
use prometheus_client::metrics::gauge::ConstGauge;

use super::page::family;
use crate::service::{Caller, Service};

pub(super) struct ClientSeries {
    service: Arc<Service>,
    only: Option<String>,
}

impl ClientSeries {
    pub(super) fn seen_by(caller: &Caller) -> Self {
        let only = (!caller.sees_all()).then(|| caller.name().to_owned());
        Self { service: Arc::clone(caller.service()), only }
    }
}

impl fmt::Debug for ClientSeries {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("ClientSeries")
    }
}

impl Collector for ClientSeries {
    fn encode(&self, mut out: DescriptorEncoder) -> fmt::Result {
        let all = self.service.accounts.iter().map(|it| (it.record.name.as_str(), it));
        let shown = all.filter(|(name, _)| self.only.as_deref().is_none_or(|only| only == *name));

        let issued = shown.clone().map(|(name, it)| {
            ([("client", name)], ConstCounter::new(it.record.issued.load(Relaxed)))
        });
        family(&mut out, "client_ids", "IDs issued to a named client.", issued)?;
        let refusals = shown.clone().flat_map(|(name, it)| {
            let counts = it.record.refusals().into_iter();
            counts.map(move |(code, n)| ([("client", name), ("code", code)], ConstCounter::new(n)))
        });
        family(&mut out, "client_errors", "Refused requests of a named client.", refusals)?;
        let left = shown.filter_map(|(name, it)| {
            Some(([("client", name)], ConstGauge::new(it.allowance.as_ref()?.left(Instant::now()))))
        });
        family(&mut out, "client_rate_left", "IDs that a client's rate allows it now.", left)
    }
}
