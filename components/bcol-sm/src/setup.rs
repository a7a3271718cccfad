//! Gives the ranks of a team memory in common, by messages up and down a binomial tree.

use crate::SharedMemory;
use crate::layout::DEPARTED;
use tutti_abi::bcol::Call;
use tutti_abi::{Allowance, Error, Outcome, Segment, Target, tracing};

pub struct Memory {
    pub segment: Segment,
    pub allowance: Allowance,
}

impl SharedMemory {
    /// The most that a rank's share of a segment may be, and `own`, each as the least over all ranks.
    /// Only rank 0 gets them.
    pub async fn survey(&self, call: &Call<'_>, own: u64) -> Result<[u64; 2], Outcome> {
        minima(call, [self.host.budget_left() as u64, own]).await
    }

    /// Rank 0 says how long the memory is to be, if there is to be any, and adds words for the others.
    /// All ranks get it, or none.
    pub async fn share(
        &self,
        call: &Call<'_>,
        order: Option<(usize, [u64; 2])>,
    ) -> Result<Option<(Memory, [u64; 2])>, Outcome> {
        let (size, order) = (call.team().size(), order.filter(|_| call.team().rank() == 0));
        let mut made = order.and_then(|(len, _)| or_log(self.host.create_segment(len)));
        let offer =
            made.as_ref().zip(order).map(|(it, (len, [a, b]))| [len as u64, it.key(), a, b]);
        let agreed = async {
            let [len, key, words @ ..] = spread(call, offer.unwrap_or_default()).await?;
            if len == 0 {
                return call.wait_all().await.map(|()| None);
            }
            if made.is_none() {
                made = or_log(self.host.attach_segment(key, len as usize));
            }
            let allowance =
                made.as_ref().and_then(|_| self.host.draw_for_segment(len as usize, size));
            let have_all = spread(call, minima(call, [allowance.is_some().into()]).await?).await?;
            call.wait_all().await?;
            Ok(allowance.filter(|_| have_all == [1]).map(|allowance| (allowance, words)))
        }
        .await;
        match (agreed, made) {
            (Ok(Some((allowance, words))), Some(mut segment)) => {
                segment.discard_with_last(size, DEPARTED);
                Ok(Some((Memory { segment, allowance }, words)))
            }
            (agreed, made) => {
                made.into_iter().for_each(Segment::discard);
                agreed.map(|_| None)
            }
        }
    }

    pub fn is_crowded(&self) -> bool {
        match self.params.crowded.as_str() {
            "auto" => self.host.surroundings().crowded,
            choice => choice == "yes",
        }
    }
}

fn or_log(memory: Result<Segment, Error>) -> Option<Segment> {
    memory.inspect_err(|why| tracing::info!("a communicator will use messages: {why}")).ok()
}

/// This rank's parent, unless it is rank 0, and its children.
fn family(call: &Call<'_>) -> (Option<usize>, impl Iterator<Item = usize> + use<>) {
    let (rank, size) = (call.team().rank(), call.team().size());
    let children = (0..rank.trailing_zeros()).map(move |bit| rank + (1 << bit));
    ((rank > 0).then(|| rank & (rank - 1)), children.take_while(move |&child| child < size))
}

/// Only rank 0 gets those of all ranks.
async fn minima<const N: usize>(call: &Call<'_>, mut words: [u64; N]) -> Result<[u64; N], Outcome> {
    let (parent, children) = family(call);
    for child in children {
        let theirs: [u64; N] = receive_words(call, child).await?;
        words = std::array::from_fn(|index| words[index].min(theirs[index]));
    }
    parent.map_or(Ok(()), |parent| send_words(call, parent, words)).map(|()| words)
}

/// Gives every rank the words of rank 0.
async fn spread<const N: usize>(call: &Call<'_>, mut words: [u64; N]) -> Result<[u64; N], Outcome> {
    let (parent, mut children) = family(call);
    if let Some(parent) = parent {
        words = receive_words(call, parent).await?;
    }
    children.try_for_each(|child| send_words(call, child, words)).map(|()| words)
}

fn send_words<const N: usize>(call: &Call<'_>, to: usize, words: [u64; N]) -> Result<(), Outcome> {
    let message = call.scratch(size_of_val(&words))?;
    message.write(words.map(u64::to_ne_bytes).as_flattened());
    call.send(to, message);
    Ok(())
}

async fn receive_words<const N: usize>(call: &Call<'_>, from: usize) -> Result<[u64; N], Outcome> {
    let mut words = [[0; 8]; N];
    let message = call.scratch(size_of_val(&words))?;
    call.wait(call.receive(from, message)).await?;
    Target::from(words.as_flattened_mut()).copy_from(message.source());
    Ok(words.map(u64::from_ne_bytes))
}
