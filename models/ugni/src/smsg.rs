//! Short messages, through mailboxes with credits.

use crate::memory;
use crate::nic::{Nic, Work};
use crate::queue::{self, Status};
use crate::wire::{Instance, Packet, Remote};
use std::collections::HashMap;
use ugni_sys::*;

/// An endpoint's two mailboxes, and what it may still send.
pub struct Channel {
    local: SmsgAttr,
    remote: SmsgAttr,
    sent: u64,
    released_by_peer: u64,
    /// What that becomes when the endpoint's local queue is next polled.
    reported_by_peer: u64,
}

/// It exists from its first message on, which may come before its endpoint is ready.
#[derive(Default)]
pub struct Mailbox {
    /// Tags by number. The bytes are in the program's memory.
    arrived: HashMap<u64, u8>,
    released: u64,
    reported: u64,
    is_being_read: bool,
}

pub struct Message {
    pub queue: usize,
    pub id: u32,
    endpoint: usize,
    number: u64,
    tag: u8,
    header: Vec<u8>,
    /// Read only when the message leaves.
    data: (u64, u64),
}

/// Odd, so that a caller which guesses the formula is wrong.
pub fn mailbox_bytes(attr: &SmsgAttr) -> Result<u32, Code> {
    let valid = attr.msg_type == SMSG_TYPE_MBOX_AUTO_RETRANSMIT
        && attr.mbox_maxcredit > 0
        && attr.msg_maxsize <= 65535;
    if valid {
        Ok(u32::from(attr.mbox_maxcredit) * (attr.msg_maxsize + 3) + 77)
    } else {
        Err(RC_INVALID_PARAM)
    }
}

fn start_of(attr: &SmsgAttr) -> u64 {
    attr.msg_buffer + u64::from(attr.mbox_offset)
}

fn slot_of(attr: &SmsgAttr, number: u64) -> u64 {
    start_of(attr) + 77 + number % u64::from(attr.mbox_maxcredit) * u64::from(attr.msg_maxsize + 3)
}

impl Nic {
    pub fn open_channel(
        &mut self,
        endpoint: usize,
        local: SmsgAttr,
        remote: SmsgAttr,
    ) -> Result<(), Code> {
        self.endpoints[endpoint].peer.ok_or(RC_INVALID_STATE)?;
        let bytes = mailbox_bytes(&local)?;
        let memory = self.memory.covering(local.mem_hndl.0, start_of(&local), bytes.into(), true);
        let fit = memory
            .is_some_and(|it| it.remote_queue.is_some() && it.flags & MEM_RELAXED_PI_ORDERING == 0);
        let alike = (local.mbox_maxcredit, local.msg_maxsize)
            == (remote.mbox_maxcredit, remote.msg_maxsize);
        if !fit || !alike || local.buff_size < bytes || self.endpoints[endpoint].channel.is_some() {
            return Err(RC_INVALID_PARAM);
        }
        self.endpoints[endpoint].channel =
            Some(Channel { local, remote, sent: 0, released_by_peer: 0, reported_by_peer: 0 });
        Ok(())
    }

    pub fn send_message(
        &mut self,
        endpoint: usize,
        header: Vec<u8>,
        data: (u64, u64),
        id: u32,
        tag: u8,
    ) -> Result<(), Code> {
        let end = &mut self.endpoints[endpoint];
        let (peer, channel) = end.peer.zip(end.channel.as_mut()).ok_or(RC_INVALID_STATE)?;
        if header.len() as u64 + data.1 > channel.remote.msg_maxsize.into() {
            return Err(RC_ERROR_RESOURCE);
        }
        if channel.sent - channel.released_by_peer >= channel.remote.mbox_maxcredit.into() {
            return Err(RC_NOT_DONE);
        }
        channel.sent += 1;
        let message =
            Message { queue: end.queue, id, endpoint, number: channel.sent - 1, tag, header, data };
        self.accept(peer, Work::Message(message));
        Ok(())
    }

    pub fn start_message(&mut self, work: usize) -> Result<(Packet, Vec<u8>), Status> {
        if (0..=self.most_retransmits).all(|_| self.faults.message_fails()) {
            return Err(Status::RetransmitsUsedUp);
        }
        let (_, Work::Message(message)) = &self.work[work] else { unreachable!("it is a message") };
        let end = &self.endpoints[message.endpoint];
        let remote = &end.channel.as_ref().expect("it has sent").remote;
        let mailbox = Remote { handle: remote.mem_hndl.0, address: start_of(remote) };
        let (slot, event_data) =
            (slot_of(remote, message.number), end.event_data.unwrap_or(self.instance) & 0xff_ffff);
        // SAFETY: the data is lent until the local event.
        let body =
            [message.header.clone(), unsafe { memory::read(message.data.0, message.data.1) }]
                .concat();
        Ok((
            Packet::Message {
                work,
                mailbox,
                slot,
                number: message.number,
                tag: message.tag,
                event_data,
            },
            body,
        ))
    }

    pub fn message_came(
        &mut self,
        mailbox: Remote,
        slot: u64,
        (number, tag): (u64, u8),
        sender: u32,
        body: &[u8],
    ) -> Option<Vec<u8>> {
        let queue =
            self.memory.covering(mailbox.handle, slot, body.len() as u64, true)?.remote_queue?;
        // SAFETY: the slot is registered.
        unsafe { memory::write(slot, body) };
        self.mailboxes.entry(mailbox.address).or_default().arrived.insert(number, tag);
        self.queues[queue].push(queue::entry(sender, Status::Good));
        Some(Vec::new())
    }

    pub fn credits_came(&mut self, from: Instance, mailbox: u64, released: u64) {
        let theirs = self
            .endpoints
            .iter_mut()
            .filter(|end| end.peer == Some(from))
            .flat_map(|end| &mut end.channel);
        theirs
            .filter(|it| start_of(&it.remote) == mailbox)
            .for_each(|it| it.reported_by_peer = released);
    }

    pub fn take_credits(&mut self, queue: usize) {
        let channels = self
            .endpoints
            .iter_mut()
            .filter(|end| end.queue == queue)
            .flat_map(|end| &mut end.channel);
        channels.for_each(|it| it.released_by_peer = it.reported_by_peer);
    }

    /// The address and tag of the oldest message that has not been released.
    pub fn next_message(&mut self, endpoint: usize, wanted: u8) -> Result<(u64, u8), Code> {
        let local = self.endpoints[endpoint].channel.as_ref().ok_or(RC_INVALID_STATE)?.local;
        let mailbox = self.mailboxes.entry(start_of(&local)).or_default();
        let tag = *mailbox.arrived.get(&mailbox.released).ok_or(RC_NOT_DONE)?;
        if wanted != SMSG_ANY_TAG && wanted != tag {
            return Err(RC_NO_MATCH);
        }
        mailbox.is_being_read = true;
        Ok((slot_of(&local, mailbox.released), tag))
    }

    pub fn release_message(&mut self, endpoint: usize) -> Result<(), Code> {
        let end = &self.endpoints[endpoint];
        let (peer, local) =
            end.peer.zip(end.channel.as_ref().map(|it| it.local)).ok_or(RC_INVALID_STATE)?;
        let mailbox = self.mailboxes.entry(start_of(&local)).or_default();
        if !std::mem::take(&mut mailbox.is_being_read) {
            return Err(RC_NOT_DONE);
        }
        // SAFETY: the slot is within the mailbox, which is the library's.
        unsafe {
            (slot_of(&local, mailbox.released) as *mut u8)
                .write_bytes(0xdb, local.msg_maxsize as usize)
        };
        mailbox.arrived.remove(&mailbox.released);
        mailbox.released += 1;
        if mailbox.released - mailbox.reported >= u64::from(local.mbox_maxcredit).div_ceil(2) {
            mailbox.reported = mailbox.released;
            let credits = Packet::Credits { mailbox: start_of(&local), released: mailbox.released };
            self.reply(peer, credits, Vec::new());
        }
        Ok(())
    }
}
