//! Doing one thing with each of several Oracles, of which some may never answer.

use std::time::Duration;

use earnest_protocol::GRACE;
use futures_util::{StreamExt, stream::FuturesUnordered};
use tokio::time::{Instant, timeout_at};

pub struct Gathered<T, E> {
    pub done: Vec<T>,
    pub faults: Vec<E>,
    /// Whether every task ended by itself, and none was cut off.
    pub is_complete: bool,
}

/// Runs all tasks at once. Once enough have succeeded, the rest get as long again, and at least [`GRACE`].
pub async fn gather<T, E>(
    tasks: impl IntoIterator<Item = impl Future<Output = Result<T, E>>>,
    is_enough: impl Fn(&[T]) -> bool,
) -> Gathered<T, E> {
    let began = Instant::now();
    let mut under_way = FuturesUnordered::from_iter(tasks);
    let mut done = Vec::new();
    let mut faults = Vec::new();
    let mut limit = None;
    loop {
        let next = match limit {
            Some(limit) => timeout_at(limit, under_way.next()).await.ok().flatten(),
            None => under_way.next().await,
        };
        match next {
            Some(Ok(value)) => done.push(value),
            Some(Err(fault)) => faults.push(fault),
            None => return Gathered { done, faults, is_complete: under_way.is_empty() },
        }
        if limit.is_none() && is_enough(&done) {
            limit = Some(Instant::now() + began.elapsed().max(Duration::from_secs(GRACE)));
        }
    }
}
