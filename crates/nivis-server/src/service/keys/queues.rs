//! Acts on a key that expires wait here, so that those that come together share one write.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use nivis::internal::{Act, Outcome, error};
use nivis::{Nivis, Result};
use tokio::sync::oneshot;

use crate::service::Service;

/// `None` says that the name is a generator's or a tag's.
type Answer = Result<Option<Outcome>>;
type Waiting = HashMap<String, Vec<(Act, oneshot::Sender<Answer>)>>;

/// A key has an entry only while a task works through its acts.
#[derive(Default)]
pub(super) struct Queues(Mutex<Waiting>);

impl Queues {
    fn lock(&self) -> MutexGuard<'_, Waiting> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Service {
    /// Does `act`, if `name` is a key that can expire or could become one.
    pub(super) async fn act_on_key(self: &Arc<Self>, name: &str, act: Act) -> Answer {
        let (sender, answer) = oneshot::channel();
        {
            let mut queues = self.keys.queues.lock();
            if !queues.contains_key(name) {
                tokio::spawn(Arc::clone(self).work_through(name.to_owned()));
            }
            queues.entry(name.to_owned()).or_default().push((act, sender));
        }
        let cut_short = |_| error!(Closed, "the call was cut short; try again");
        self.queued(async { answer.await.map_err(cut_short)? }).await
    }

    async fn work_through(self: Arc<Self>, name: String) {
        while let Some((acts, senders)) = self.next_batch(&name) {
            let (service, key) = (Arc::clone(&self), name.clone());
            let outcomes = self
                .blocking(move |nivis| nivis.act_on_key(&key, &acts, || service.admit(nivis, &key)))
                .await;
            for (at, sender) in senders.into_iter().enumerate() {
                let answer = match &outcomes {
                    Ok(outcomes) => outcomes.as_ref().map(|all| all[at].clone()).transpose(),
                    Err(cause) => Err(cause.clone()),
                };
                sender.send(answer).ok();
            }
        }
    }

    /// The acts whose callers are still waiting. With none, the key's entry goes.
    fn next_batch(&self, name: &str) -> Option<(Vec<Act>, Vec<oneshot::Sender<Answer>>)> {
        let mut queues = self.keys.queues.lock();
        let mut batch = std::mem::take(queues.get_mut(name)?);
        batch.retain(|(_, sender)| !sender.is_closed());
        if batch.is_empty() {
            queues.remove(name);
            return None;
        }
        Some(batch.into_iter().unzip())
    }

    fn admit(&self, nivis: &Nivis, name: &str) -> Result<()> {
        self.check_auto_create(name)?;
        self.keys.census.with(nivis, |count| self.check_room(name, count).map(|()| true)).map(drop)
    }
}
