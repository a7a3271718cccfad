//! Endpoints, and the datagrams by which two ranks swap mailboxes.
//!
//! Each side posts one directed datagram with its mailbox. It pairs with the other side's, or with
//! the wildcard that every rank keeps posted, which then prompts that side to post its own.

use crate::Ugni;
use crate::gni::{self, Address, Datagram, Result};
use std::collections::VecDeque;
use tutti_abi::Peer;
use ugni_sys::{SMSG_TYPE_MBOX_AUTO_RETRANSMIT, SmsgAttr};

const WILDCARD: u64 = 1 << 32;

/// What a datagram holds. A wildcard's is all zeros.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Introduction {
    mailbox: SmsgAttr,
    identity: u64,
}

pub struct Endpoint {
    /// Two, so that messages and transfers complete on different queues.
    pub smsg: gni::Endpoint,
    pub rdma: gni::Endpoint,
    pub state: State,
    /// Fragments that wait for the connection, for credit or for room, in order.
    pub waiting: VecDeque<usize>,
    pub said_goodbye: bool,
    pub heard_goodbye: bool,
    /// Whether both have said goodbye and have sent nothing since.
    pub has_parted: bool,
    /// What it sent may still come, but nothing is answered or awaited.
    pub has_failed: bool,
    /// Ours and theirs. Leaked, since the library may write it for as long as the domain lasts.
    exchange: *mut [Introduction; 2],
}

impl Endpoint {
    pub fn is_in_use(&self) -> bool {
        self.state != State::Idle && !self.has_parted && !self.has_failed
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum State {
    Idle,
    Connecting,
    Connected,
    /// It failed before it was connected.
    GivenUp,
}

pub struct Wildcard {
    endpoint: gni::Endpoint,
    exchange: *mut [Introduction; 2],
}

impl Wildcard {
    pub fn new(device: &gni::Device, queue: gni::Queue) -> Result<Self> {
        let wildcard = Self {
            endpoint: device.endpoint(queue, None)?,
            exchange: Box::into_raw(Box::default()),
        };
        wildcard.post(device).map(|()| wildcard)
    }

    fn post(&self, device: &gni::Device) -> Result<()> {
        // SAFETY: the exchange is leaked.
        unsafe { device.post_datagram(self.endpoint, self.exchange, WILDCARD) }
    }
}

/// A mailbox's description, but for where it is.
pub fn mailbox_shape(credits: usize, longest: usize) -> SmsgAttr {
    let (mbox_maxcredit, msg_maxsize) = (credits as u16, longest as u32);
    SmsgAttr {
        msg_type: SMSG_TYPE_MBOX_AUTO_RETRANSMIT,
        mbox_maxcredit,
        msg_maxsize,
        ..SmsgAttr::default()
    }
}

impl Ugni {
    /// Binding is all that transfers need.
    pub fn bind(&mut self, peer: Peer, address: Address) -> Result<()> {
        if !self.endpoints.contains_key(&peer) {
            let in_events = |peer| self.host.identity(peer) % (1 << crate::IDENTITY_BITS);
            let bound = Some((address, in_events(self.host.surroundings().me) as u32));
            self.senders.entry(in_events(peer)).or_default().push(peer);
            let endpoint = Endpoint {
                smsg: self.device.endpoint(self.queues.smsg, bound)?,
                rdma: self.device.endpoint(self.queues.rdma, bound)?,
                state: State::Idle,
                waiting: VecDeque::new(),
                said_goodbye: false,
                heard_goodbye: false,
                has_parted: false,
                has_failed: false,
                exchange: Box::into_raw(Box::default()),
            };
            self.endpoints.insert(peer, endpoint);
        }
        Ok(())
    }

    pub fn endpoint(&mut self, peer: Peer) -> &mut Endpoint {
        self.endpoints.get_mut(&peer).expect("`reach` or a datagram comes first")
    }

    /// Offers the peer a mailbox, unless that has been done.
    pub fn introduce(&mut self, peer: Peer) -> Result<()> {
        if self.endpoint(peer).state != State::Idle {
            return Ok(());
        }
        let (len, blocks) = (self.mailbox.buff_size as usize, self.counters.mailbox_blocks);
        let piece = self
            .memory
            .take(&mut self.mailboxes, len, Some(self.queues.remote), |_| blocks.add(1))?;
        let piece = piece.expect("mailboxes have no limit");
        let mailbox =
            SmsgAttr { msg_buffer: piece.address, mem_hndl: piece.handle, ..self.mailbox };
        let (ours, device) = (
            Introduction { mailbox, identity: self.host.identity(self.host.surroundings().me) },
            self.device.clone(),
        );
        self.connecting += 1;
        let endpoint = self.endpoint(peer);
        endpoint.state = State::Connecting;
        // SAFETY: the exchange is leaked, and the library does not have it yet.
        unsafe {
            (*endpoint.exchange)[0] = ours;
            device.post_datagram(endpoint.smsg, endpoint.exchange, peer.0.into())
        }
    }

    /// Drops all that waits for a peer that has failed, the connection included.
    pub fn give_up(&mut self, peer: Peer) {
        let Some(endpoint) = self.endpoints.get_mut(&peer) else { return };
        endpoint.has_failed = true;
        endpoint.waiting.drain(..).for_each(|id| _ = self.fragments.release(id));
        self.eager.withdraw_offers(peer);
        self.connecting -= usize::from(endpoint.state == State::Connecting);
        if endpoint.state != State::Connected {
            endpoint.state = State::GivenUp;
        }
    }

    /// Returns whether any had ended.
    pub fn collect_datagrams(&mut self) -> Result<bool> {
        let mut any = false;
        while let Some(id) = self.device.ended_datagram()? {
            let (endpoint, exchange) =
                match self.endpoints.get(&Peer(id as u32)).filter(|_| id != WILDCARD) {
                    Some(directed) => (directed.smsg, directed.exchange),
                    None => (self.wildcard.endpoint, self.wildcard.exchange),
                };
            let ending = self.device.collect_datagram(endpoint, id)?;
            // SAFETY: the datagram is collected, so the library has finished with the exchange.
            let theirs = unsafe { std::mem::take(&mut (*exchange)[1]) };
            let peer = Peer(id as u32);
            match ending {
                Datagram::Paired(from) if theirs.mailbox.msg_type != 0 => {
                    self.connect(from, theirs)?
                }
                Datagram::Paired(_) => {}
                _ if id == WILDCARD || self.endpoint(peer).has_failed => {}
                Datagram::TimedOut => {
                    // SAFETY: the exchange is leaked.
                    unsafe { self.device.post_datagram(endpoint, exchange, id) }?;
                    // It may time out again at once, and must not keep this poll from ending.
                    return Ok(any);
                }
                Datagram::Failed => {
                    self.lose(peer, "the datagram to connect to it failed");
                    self.give_up(peer);
                }
            }
            if id == WILDCARD {
                self.wildcard.post(&self.device)?;
            }
            any = true;
        }
        Ok(any)
    }

    fn connect(&mut self, from: Address, theirs: Introduction) -> Result<()> {
        let Some(peer) = self.host.peer_with_identity(theirs.identity) else { return Ok(()) };
        self.bind(peer, from)?;
        self.introduce(peer)?;
        let endpoint = self.endpoint(peer);
        if endpoint.state == State::Connecting {
            endpoint.state = State::Connected;
            // SAFETY: the library only reads our half.
            let (smsg, ours) = (endpoint.smsg, unsafe { (*endpoint.exchange)[0].mailbox });
            self.device.join_mailboxes(smsg, &ours, &theirs.mailbox)?;
            self.connecting -= 1;
            self.counters.connections.add(1);
            // Its first message may have come already.
            self.unread.join(peer.index());
            self.wait_list.join(peer.index());
        }
        Ok(())
    }
}
