//! Which pages share a bounty. Where the terms rule batches out, each page is a batch of one.

use std::collections::VecDeque;

use nostr::PublicKey;
use url::Url;

use super::plan::Plan;
use crate::bounties::BatchDraft;
use crate::{BountyId, Error, NewBounty, Result};

/// How many pages that do not fit are passed over in search of another site's. This keeps packing linear.
const MOST_PASSED_OVER: usize = 400;

/// Takes the next batch's pages out of a place's queue, which holds places in `urls`. `None` if the queue is empty.
pub(super) fn pack(plan: &Plan, urls: &[Url], queue: &mut VecDeque<u32>, place: u32) -> Result<Option<Vec<u32>>> {
    let Some(&first) = queue.front() else { return Ok(None) };
    if !plan.is_batched {
        return Ok(queue.pop_front().map(|page| vec![page]));
    }
    let mut draft = BatchDraft::new(&plan.page_bounty(&urls[first as usize], place)?);
    let mut taken = Vec::new();
    let mut left = Vec::new();
    while !draft.is_full()
        && left.len() < MOST_PASSED_OVER
        && let Some(page) = queue.pop_front()
    {
        if draft.add(&urls[page as usize]) { taken.push(page) } else { left.push(page) }
    }
    let given_back = taken.split_off(evened_out(taken.len(), left.len() + queue.len(), plan.fewest_pages()));
    for page in given_back.into_iter().chain(left).rev() {
        queue.push_front(page);
    }
    Ok(Some(taken))
}

/// How many of `taken` pages stay in their batch, so that the `rest` make no last batch that is too small for a Worker.
fn evened_out(taken: usize, rest: usize, fewest: usize) -> usize {
    let is_the_rest_too_small = (1..fewest).contains(&rest);
    if is_the_rest_too_small && taken + rest >= 2 * fewest { (taken + rest).div_ceil(2) } else { taken }
}

/// The bounty for pages that [`pack`] has put together, or for some of them.
pub(super) fn bounty<'a>(
    plan: &Plan,
    urls: impl IntoIterator<Item = &'a Url>,
    place: u32,
    avoided: Vec<PublicKey>,
    rest_of: Option<BountyId>,
) -> Result<NewBounty> {
    let urls: Vec<_> = urls.into_iter().collect();
    let page = plan.page_bounty(urls[0], place)?;
    if !plan.is_batched {
        return Ok(page);
    }
    let mut draft = BatchDraft::new(&page);
    if !urls.iter().all(|url| draft.add(url)) {
        return Err(Error::usage("a batch that an earlier Earnest packed does not fit any more; stop the survey"));
    }
    Ok(draft.into_bounty(avoided, rest_of))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_two_batches_are_evened_out_only_if_both_are_then_large_enough() {
        for (taken, rest, stay) in [(200, 1, 101), (200, 2, 101), (200, 3, 200), (200, 0, 200), (4, 2, 3), (4, 1, 4)] {
            assert_eq!(evened_out(taken, rest, 3), stay, "{taken} and {rest}");
        }
    }
}
