//! Long messages from a GPU to a GPU of the same host.
//!
//! A receiver whose room is on a device says so in its CTS. A sender whose data is too then answers with
//! [`wire::LENT`]s, which the receiver copies from and returns, in order. After one that it could not
//! reach, the two go back to [`wire::DATA`].

use crate::endpoint::{Bulk, Urgent};
use crate::outgoing::routed;
use crate::rendezvous::Moved;
use crate::wire::{self, Words};
use crate::{Ob1, State};
use std::collections::VecDeque;
use std::ops::Range;
use tutti_abi::{Loan, Peer};

/// Those to one peer.
#[derive(Default)]
pub struct Loans {
    /// Oldest first.
    out: VecDeque<Lent>,
    are_refused: bool,
}

struct Lent {
    loan: Loan,
    send: usize,
    receive: usize,
    offset: usize,
}

impl Ob1 {
    /// Lends the first of `range`, and returns how much. `None` if that should go as packets.
    pub fn lend(
        &mut self,
        peer: Peer,
        send: usize,
        receive: usize,
        range: &Range<usize>,
    ) -> Option<usize> {
        let State { endpoints, sends, counters, .. } = &mut self.state;
        (!endpoints.of(peer).loans.are_refused).then_some(())?;
        let (data, offset) = (sends[send].request.data(), range.start);
        let Some(loan) = data.slice(offset, range.len()).lend() else {
            // Another peer may be slow to return its loans, and this one must not wait for that.
            return (!endpoints.of(peer).loans.out.is_empty()).then_some(0);
        };
        let words =
            Vec::from_iter([loan.len].iter().chain(&loan.place).flat_map(|it| it.to_le_bytes()));
        let header = wire::with_subject(wire::LENT, receive, offset);
        if !routed(endpoints, peer).emit(&mut self.transports, header, words[..].into()) {
            data.reclaim(loan);
            return Some(0);
        }
        counters.loans.add(1);
        endpoints.of(peer).loans.out.push_back(Lent { loan, send, receive, offset });
        Some(loan.len as usize)
    }
}

impl State {
    pub fn take_loan(&mut self, peer: Peer, receive: usize, offset: usize, payload: &[u8]) {
        let word = |index: usize| u64::from_le_bytes(payload.as_chunks().0[index]);
        let loan = Loan { len: word(0), place: std::array::from_fn(|index| word(index + 1)) };
        let (room, len) = (self.receives[receive].request.room(), loan.len as usize);
        // SAFETY: the peer is of this host, and reclaims it only once it is returned.
        let answer = match unsafe { room.slice(offset, len).take(loan) } {
            true => Urgent::Moved(Moved::Taken { receive, len }),
            false => Urgent::Control(wire::with_subject(wire::RETURNED, 0, 0), Words::default()),
        };
        self.endpoints.queue_urgent(peer, answer);
    }

    pub fn loan_returned(&mut self, peer: Peer, is_taken: bool) {
        let loans = &mut self.endpoints.of(peer).loans;
        let Lent { loan, send, receive, offset } = loans.out.pop_front().expect("one is out");
        self.sends[send].request.data().reclaim(loan);
        if is_taken {
            return self.sent(send, loan.len as usize);
        }
        loans.are_refused = true;
        let range = offset..offset + loan.len as usize;
        self.endpoints.queue_bulk(peer, Bulk::Push { send, receive, range, region: None });
    }

    pub fn abandon_loans(&mut self, peer: Peer) {
        for Lent { loan, send, .. } in self.endpoints.of(peer).loans.out.drain(..) {
            self.sends[send].request.data().reclaim(loan);
        }
    }
}
