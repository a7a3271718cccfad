//! Connects a team through the messages of its first call. All ranks succeed, or all decline.

use crate::Offload;
use crate::engine::Failure;
use crate::executor::Order;
use crate::mesh::QpAddress;
use bytemuck::{Pod, Zeroable};
use tutti_abi::bcol::Call;
use tutti_abi::tracing::{info, warn};
use tutti_abi::{Outcome, Target};

impl Offload {
    /// Returns whether packets have gone from every rank to every other.
    pub async fn connect(&self, team: u64, call: &Call<'_>) -> Result<bool, Outcome> {
        let (rank, size) = (call.team().rank(), call.team().size());
        let executor = self.executor();
        let prepare = || executor.ask(team, |answer| Order::Prepare { rank, size, answer });
        let own = if self.has_dead_path.get() { None } else { self.or_say(prepare()) };
        if first_against(call, own.is_some()).await?.is_some() {
            return Ok(false);
        }
        let addresses: Vec<QpAddress> = swap(call, &own.expect("this rank agreed")).await?;
        let connected = executor.ask(team, |answer| Order::Connect { addresses, answer });
        if !self.all_have_paths(call, connected).await? {
            return Ok(false);
        }
        self.all_have_paths(call, executor.ask(team, Order::TestPaths)).await
    }

    /// If not, the first rank that lacks one says why.
    async fn all_have_paths(
        &self,
        call: &Call<'_>,
        own: Result<(), Failure>,
    ) -> Result<bool, Outcome> {
        let Some(first) = first_against(call, own.is_ok()).await? else { return Ok(true) };
        if let Err(why) = own
            && first == call.team().rank()
        {
            warn!(
                "collectives will not be offloaded: {why}. bcol_iboffload_if_include chooses the port"
            );
        }
        self.has_dead_path.set(true);
        Ok(false)
    }

    fn or_say<T>(&self, result: Result<T, Failure>) -> Option<T> {
        let say = |why: &Failure| match why {
            Failure::BeyondLimit { .. } => self.host.fatal(&why.to_string()),
            Failure::NoPort => info!("collectives will not be offloaded: {why}"),
            _ if self.has_warned.replace(true) => {}
            _ => warn!("some collectives will not be offloaded: {why}"),
        };
        result.inspect_err(say).ok()
    }
}

/// The lowest rank that votes no.
async fn first_against(call: &Call<'_>, own: bool) -> Result<Option<usize>, Outcome> {
    let votes = swap(call, &vec![u8::from(own); call.team().size()]).await?;
    Ok(votes.iter().position(|&vote| vote == 0))
}

/// Gives each rank its item, and returns the item of each.
async fn swap<T: Pod>(call: &Call<'_>, items: &[T]) -> Result<Vec<T>, Outcome> {
    let (bytes, each) = (bytemuck::cast_slice(items), size_of::<T>());
    let (outgoing, incoming) = (call.scratch(bytes.len())?, call.scratch(bytes.len())?);
    outgoing.write(bytes);
    incoming.write(bytes);
    for peer in (0..items.len()).filter(|&peer| peer != call.team().rank()) {
        call.receive(peer, incoming.slice(peer * each, each));
        call.send(peer, outgoing.slice(peer * each, each));
    }
    call.wait_all().await?;
    let mut theirs = vec![Zeroable::zeroed(); items.len()];
    Target::from(bytemuck::cast_slice_mut(&mut theirs)).copy_from(incoming.source());
    Ok(theirs)
}
