//! What a wait is for, in the program's terms, and who could end it.

use crate::{Comm, Engine};
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::rc::Rc;
use tutti_abi::Peer;
use tutti_abi::raw::{Entry, EntryKind, Envelope};
use tutti_core::{Passport, Runtime};
use tutti_launch_protocol::diagnosis::{Call, Connections, Doubt, Message, Needs, Wait};

/// How many pending operations a report lists, and how many unexpected messages.
const LISTED: usize = 4;
/// How many of each are compared for a near miss.
const COMPARED: usize = 64;
const MOST_RANGES: usize = 256;
/// A report must fit in one packet.
const MOST_VISITORS: usize = 1024;

/// Calls that end when a send or receive of their own does.
const MESSAGE_CALLS: &str = "Send Ssend Rsend Recv Mrecv Sendrecv Sendrecv_replace Probe Mprobe";
const WAIT_CALLS: &str = "Wait Waitall Waitany Waitsome";
const COLLECTIVES: &str = "Barrier Bcast Gather Gatherv Scatter Scatterv Allgather Allgatherv \
    Alltoall Alltoallv Alltoallw Reduce Allreduce Reduce_scatter Reduce_scatter_block Scan Exscan";

fn is_one_of(call: &Call<u64>, names: &str) -> bool {
    let name = call.name.trim_start_matches("MPI_").trim_end_matches("_c");
    names.split_whitespace().any(|known| known == name)
}

/// The program's communicators.
struct Comms<'a> {
    runtime: &'a Runtime,
    by_context: HashMap<u32, Rc<Comm>>,
}

impl Comms<'_> {
    /// `None` for the library's own traffic, and on a communicator that was freed.
    fn of(&self, entry: &Entry) -> Option<&Rc<Comm>> {
        match entry.kind {
            EntryKind::SEND => self.by_context.values().find(|comm| comm.addresses(entry.envelope)),
            _ => self.by_context.get(&entry.envelope.context),
        }
    }

    /// A PML may know only the source of an unexpected message.
    fn with_sender(&self, mut entry: Entry) -> Entry {
        let Envelope { peer, source, .. } = entry.envelope;
        if let Some(comm) = self.of(&entry).filter(|it| peer == Peer::ANY && it.has_peer(source)) {
            entry.envelope.peer = comm.envelope_from(source, 0).peer;
        }
        entry
    }

    fn message(&self, entry: &Entry) -> Option<Message> {
        let Envelope { peer, tag, .. } = entry.envelope;
        let label = if self.runtime.params().mpi_check { crate::check::LABEL_BYTES } else { 0 };
        let peer = Some(peer).filter(|&peer| peer != Peer::ANY);
        let visitor = peer.filter(|&peer| self.runtime.is_visitor(peer));
        let visitor = visitor.map(|peer| Passport::rank_in(self.runtime.identity(peer)));
        Some(Message {
            is_send: entry.kind == EntryKind::SEND,
            peer: visitor.or(peer.map(|peer| peer.0)),
            is_with_another_job: visitor.is_some(),
            tag: (tag != Envelope::ANY).then_some(tag),
            comm: self.of(entry)?.title(),
            bytes: entry.len.saturating_sub(label) as u64,
        })
    }
}

/// `channel` is the one on which this thread waits. Also returns a figure that changes when anything is sent.
pub fn describe(
    mpi: &Engine,
    runtime: &Runtime,
    (mut calls, channel): (Vec<Call<u64>>, usize),
    doubt: Option<Doubt>,
) -> (Wait<u64>, u64) {
    let backlog = runtime.backlog();
    let is_opaque = backlog.is_none() || runtime.is_pausing();
    let backlog = backlog.unwrap_or_default();
    let probes = mpi.diagnosis.probes.iter().flat_map(|it| it.borrow().clone());
    let probes = probes.map(|envelope| Entry { kind: EntryKind::RECEIVE, envelope, len: 0 });
    let (mut pending, mut held, mut in_flight) =
        (probes.collect::<Vec<_>>(), Vec::new(), BTreeSet::new());
    let by_context = mpi.comms.all().into_iter().map(|comm| (comm.context(), comm)).collect();
    let (comms, mut packets) = (Comms { runtime, by_context }, BTreeMap::<_, [usize; 2]>::new());
    for entry in backlog.entries {
        match entry.kind {
            EntryKind::RECEIVE | EntryKind::SEND => pending.push(entry),
            EntryKind::UNEXPECTED => held.push(comms.with_sender(entry)),
            EntryKind::SENT | EntryKind::ARRIVED => {
                let counts = packets.entry(runtime.identity(entry.envelope.peer)).or_default();
                counts[usize::from(entry.kind == EntryKind::ARRIVED)] += entry.len;
            }
            _ => _ = in_flight.insert(entry.envelope.peer),
        }
    }
    // With several threads, the latest collective may be another's.
    let collective =
        mpi.comms.get(mpi.diagnosis.collective_comm.of(channel).get()).filter(|_| calls.len() == 1);
    for call in calls.iter_mut().filter(|call| is_one_of(call, COLLECTIVES)) {
        call.comm = collective.as_ref().map(|comm| comm.title());
    }
    let is_in_messages = |call: &Call<u64>| {
        is_one_of(call, MESSAGE_CALLS)
            || is_one_of(call, WAIT_CALLS) && mpi.requests.pending_operations().is_empty()
    };
    let (offloaded, is_all_shown) = runtime.offloaded_activity();
    let is_opaque = is_opaque || !is_all_shown && !calls.iter().all(is_in_messages);
    let is_listed = packets.len() <= MOST_VISITORS;
    // A lost peer is about to end the job, and is the better explanation.
    let is_failing = !runtime.tolerates_faults() && runtime.why_failed(None).is_some();
    let is_judged = runtime.params().mpi_find_deadlocks && is_listed && !is_failing;
    let needs = match is_judged && !runtime.is_being_helped() {
        true => needs(mpi, &comms, &calls, (&pending, &in_flight), collective),
        false => Needs::Unknown,
    };
    // No other thread may call MPI after `MPI_Finalize`, and no handler can take that call back.
    let doubt = is_opaque.then_some(Doubt::Opaque).or(doubt.filter(|_| needs != Needs::TheEnd));
    let listed = |entries: &[Entry], total: usize| {
        let messages: Vec<_> =
            entries.iter().take(COMPARED).filter_map(|it| comms.message(it)).collect();
        let hidden = entries.len().min(COMPARED) - messages.len();
        (messages.into_iter().take(LISTED).collect::<Vec<_>>(), total - hidden)
    };
    let (pending_list, held_list) =
        (listed(&pending, pending.len()), listed(&held, backlog.unexpected));
    let is_standard = |call: &Call<u64>| !is_one_of(call, "Ssend Recv Mrecv Probe Mprobe");
    let is_sending = pending_list.0.iter().any(|it| it.is_send) && calls.iter().any(is_standard);
    let is_connected = runtime.has_had_visitors() && is_listed;
    let wait = Wait {
        calls,
        pending: pending_list,
        held: held_list,
        near_miss: near_miss(&comms, &pending, &held),
        needs,
        doubt,
        in_flight: in_flight.into_iter().map(|peer| peer.0).collect(),
        is_unbuffered: is_sending && runtime.params().mpi_check,
        connections: is_connected.then(|| Connections { job: runtime.identity(Peer(0)), packets }),
    };
    (wait, offloaded.wrapping_add(backlog.sent as u64))
}

fn needs(
    mpi: &Engine,
    comms: &Comms<'_>,
    calls: &[Call<u64>],
    (pending, in_flight): (&[Entry], &BTreeSet<Peer>),
    collective: Option<Rc<Comm>>,
) -> Needs {
    let runtime = comms.runtime;
    if in_flight.iter().any(|&peer| runtime.is_visitor(peer)) {
        return Needs::Unknown;
    }
    let mut peers = BTreeSet::<Peer>::new();
    let mut needs_anyone = false;
    for call in calls {
        let operations = is_one_of(call, WAIT_CALLS).then(|| mpi.requests.pending_operations());
        match (operations, &collective) {
            _ if is_one_of(call, MESSAGE_CALLS) => {}
            (Some(operations), _) if operations.is_empty() => {}
            (Some(operations), _) if operations.iter().any(|it| it.is_external()) => {
                return Needs::Unknown;
            }
            // The program's own callbacks may still communicate there.
            _ if call.name == "MPI_Finalize" && calls.len() == 1 && mpi.runtime.get().is_none() => {
                return Needs::TheEnd;
            }
            (_, Some(comm))
                if is_one_of(call, COLLECTIVES) && !crate::environment::has_threads(mpi) =>
            {
                peers.extend(comm.members().iter().chain(comm.remote_peers()));
            }
            _ => needs_anyone = true,
        }
    }
    let mut wildcards = BTreeSet::new();
    for entry in pending {
        match entry.envelope.peer {
            Peer::ANY if !wildcards.insert(entry.envelope.context) => {}
            Peer::ANY => match comms.of(entry) {
                Some(comm) => peers.extend(comm.remote_peers()),
                None => needs_anyone = true,
            },
            peer => _ = peers.insert(peer),
        }
    }
    // A transfer that is under way ends without any match.
    peers.extend(in_flight);
    let (mut own, mut visitors): (Vec<Peer>, _) =
        peers.iter().partition(|&&it| !runtime.is_visitor(it));
    if needs_anyone || peers.is_empty() {
        (own, visitors) = (Vec::new(), runtime.visitors());
    }
    let own = ranges(own.into_iter().map(|peer| peer.0.into()));
    let is_anyone = needs_anyone || peers.is_empty() || own.len() > MOST_RANGES;
    if visitors.is_empty() {
        let own = own.into_iter().map(|(first, last)| (first as u32, last as u32));
        return if is_anyone { Needs::AnyRank } else { Needs::OneOf(own.collect()) };
    }
    let (job, size) = (runtime.identity(Peer(0)), u64::from(runtime.job().size));
    let own = if is_anyone { vec![(0, size - 1)] } else { own };
    let mut all = ranges(visitors.into_iter().map(|peer| runtime.identity(peer)));
    all.extend(own.into_iter().map(|(first, last)| (job + first, job + last)));
    if all.len() <= 2 * MOST_RANGES { Needs::OneAcrossJobs(all) } else { Needs::Unknown }
}

/// Their ends are included.
fn ranges(numbers: impl Iterator<Item = u64>) -> Vec<(u64, u64)> {
    let numbers = Vec::from_iter(BTreeSet::from_iter(numbers));
    numbers.chunk_by(|a, b| a + 1 == *b).map(|run| (run[0], run[run.len() - 1])).collect()
}

/// A receive and a message that differ in just one of communicator, source and tag.
fn near_miss(comms: &Comms<'_>, pending: &[Entry], held: &[Entry]) -> Option<[Message; 2]> {
    let receives = pending.iter().filter(|entry| entry.kind == EntryKind::RECEIVE).take(COMPARED);
    let mut pairs =
        receives.flat_map(|wanted| held.iter().take(COMPARED).map(move |held| (wanted, held)));
    pairs.find_map(|(wanted, held)| {
        let (asked, come) = (wanted.envelope, held.envelope);
        let differences = [
            asked.context != come.context,
            asked.peer != Peer::ANY && asked.peer != come.peer,
            asked.tag != Envelope::ANY && asked.tag != come.tag,
        ];
        (differences.iter().filter(|&&differs| differs).count() == 1).then_some(())?;
        Some([comms.message(wanted)?, comms.message(held)?])
    })
}
